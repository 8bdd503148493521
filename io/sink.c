#include "io/sink.h"

#include <string.h>

static void destroy_gathered(void *self)
{
    GW_CLEAR(((gw_gathered *)self)->bytes);
}

gw_gathered *gw_gathered_create(gw_scope *scope, size_t limit)
{
    gw_gathered *gathered = gw_scope_create(scope, sizeof *gathered, destroy_gathered);
    if (!gathered || !GW_PUSH(gathered->bytes, '\0'))
        return gw_scope_no_memory(scope);
    gathered->bytes.count = 0;
    gathered->limit = limit;
    return gathered;
}

static void gather(gw_scope *scope, void *state, const unsigned char *bytes, size_t length)
{
    gw_gathered *all = state;
    if (all->bytes.count + length > all->limit) {
        gw_fail(scope, GW_ERR_LIMIT, "it has over %zu MiB", all->limit >> 20);
    } else if (!GW_RESERVE(all->bytes, length + 1)) {
        gw_scope_no_memory(scope);
    } else {
        memcpy(all->bytes.items + all->bytes.count, bytes, length);
        all->bytes.items[all->bytes.count += length] = '\0';
    }
}

gw_sink gw_gathering_sink(gw_gathered *gathered)
{
    return (gw_sink){.write = gather, .state = gathered};
}

void gw_output_write(gw_scope *scope, gw_output *output, const void *bytes, size_t length)
{
    if (gw_ok(scope))
        gw_sink_write(scope, output->sink, bytes, length);
}

void gw_output_finish(gw_scope *scope, gw_output *output)
{
    if (gw_ok(scope))
        output->finish(scope, output);
}
