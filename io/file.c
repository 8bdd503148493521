#include "io/source.h"
#include "kernels/tensor.h"

#include <gradwire/io.h>

typedef GW_ARRAY(unsigned char) byte_array;

static void take_bytes(gw_scope *scope, void *state, const unsigned char *bytes, size_t length)
{
    byte_array *all = state;
    if (all->count + length > (size_t)GW_MAX_TENSOR_BYTES) {
        gw_fail(scope, GW_ERR_LIMIT, "it has over %d GiB", (int)(GW_MAX_TENSOR_BYTES >> 30));
    } else if (!GW_RESERVE(*all, length)) {
        gw_scope_no_memory(scope);
    } else if (length) {
        memcpy(all->items + all->count, bytes, length);
        all->count += length;
    }
}

gw_value *gw_read_file(gw_scope *scope, const char *path_or_url)
{
    if (!gw_ok(scope) || !path_or_url || !*path_or_url)
        return gw_fail(scope, GW_ERR_INVALID, "no path was given for the file");
    byte_array all = {0};
    gw_source_read(scope, path_or_url, (gw_sink){take_bytes, &all});
    gw_value *bytes = gw_bytes(scope, all.items, all.count);
    GW_CLEAR(all);
    gw_error_locate(&scope->error, "%s", path_or_url);
    return bytes;
}
