#include "io/source.h"

#include "io/gzip.h"
#include "io/url.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { READ_SIZE = 256 << 10 };

static void read_file(gw_scope *scope, const char *path, gw_sink sink)
{
    unsigned char *block = gw_scope_allocate(scope, READ_SIZE, 1);
    if (!block)
        return;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        gw_fail(scope, errno == ENOENT ? GW_ERR_NOT_FOUND : GW_ERR_IO, "%s", strerror(errno));
        return;
    }
    for (ssize_t length; gw_ok(scope) && (length = read(file, block, READ_SIZE)) != 0;) {
        if (length > 0)
            sink.write(scope, sink.state, block, (size_t)length);
        else if (errno != EINTR)
            gw_fail(scope, GW_ERR_IO, "%s", strerror(errno));
    }
    close(file);
}

void gw_source_read(gw_scope *scope, const char *path_or_url, gw_sink sink)
{
    gw_gunzip *gunzip = gw_gunzip_create(scope, sink);
    if (!gunzip)
        return;
    (gw_is_url(path_or_url) ? gw_url_read : read_file)(scope, path_or_url, gw_gunzip_sink(gunzip));
    gw_gunzip_finish(scope, gunzip);
}
