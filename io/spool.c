#include "io/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct gw_spool {
    gw_object object;
    FILE *file;
    size_t size;
};

static const char *folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/tmp";
}

static void *fail_by_errno(gw_scope *scope)
{
    return gw_fail(scope, GW_ERR_IO, "a temporary file in %s (see TMPDIR): %s", folder(),
                   strerror(errno));
}

static void destroy(void *self)
{
    if (((gw_spool *)self)->file)
        fclose(((gw_spool *)self)->file);
}

gw_spool *gw_spool_create(gw_scope *scope)
{
    char *path = (char *)gw_scope_print(scope, "%s/gradwire-XXXXXX", folder());
    gw_spool *spool = gw_scope_create(scope, sizeof *spool, destroy);
    int file = spool ? mkostemp(path, O_CLOEXEC) : -1;
    if (file < 0)
        return fail_by_errno(scope);
    unlink(path);
    if ((spool->file = fdopen(file, "w+")))
        return spool;
    close(file);
    return gw_scope_no_memory(scope);
}

static void set_aside(gw_scope *scope, void *state, const unsigned char *bytes, size_t length)
{
    gw_spool *spool = state;
    spool->size += length;
    if (fwrite(bytes, 1, length, spool->file) != length)
        fail_by_errno(scope);
}

gw_sink gw_spool_sink(gw_spool *spool)
{
    return (gw_sink){.write = set_aside, .state = spool};
}

static void unmap(void *self)
{
    if (((gw_buffer *)self)->size)
        munmap(((gw_buffer *)self)->bytes, ((gw_buffer *)self)->size);
}

gw_buffer *gw_spool_finish(gw_scope *scope, gw_spool *spool)
{
    if (!gw_ok(scope) || fflush(spool->file) != 0)
        return fail_by_errno(scope);
    if (!spool->size)
        return gw_scope_own(scope, gw_buffer_create(0));
    gw_buffer *mapped = gw_scope_create(scope, sizeof *mapped, unmap);
    if (!mapped)
        return NULL;
    mapped->bytes =
        mmap(NULL, spool->size, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(spool->file), 0);
    if (mapped->bytes == MAP_FAILED)
        return fail_by_errno(scope);
    mapped->size = spool->size;
    return mapped;
}
