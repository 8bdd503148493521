#include "io/source.h"

#include "io/gzip.h"
#include "io/storage/storage.h"
#include "kernels/tensor.h"

typedef struct meter {
    gw_sink next;
    gw_progress *progress;
    void *data;
    uint64_t done, expected;
} meter;

static void measure(gw_scope *scope, void *state, const unsigned char *bytes, size_t length)
{
    meter *self = state;
    gw_sink_write(scope, self->next, bytes, length);
    self->done += length;
    if (self->progress && gw_ok(scope))
        self->progress("reading", (int64_t)self->done, (int64_t)self->expected, self->data);
}

void gw_source_read_telling(gw_scope *scope, const char *uri, gw_sink sink, gw_progress *progress,
                            void *data)
{
    gw_gunzip *gunzip = gw_gunzip_create(scope, sink);
    if (!gunzip)
        return;
    meter self = {gw_gunzip_sink(gunzip), progress, .data = data};
    gw_storage_read(scope, uri, (gw_sink){measure, &self, .expected = &self.expected});
    gw_gunzip_finish(scope, gunzip);
}

void gw_source_read(gw_scope *scope, const char *uri, gw_sink sink)
{
    gw_source_read_telling(scope, uri, sink, NULL, NULL);
}

gw_value *gw_read_file(gw_scope *scope, const char *uri)
{
    if (!gw_ok(scope) || !uri || !*uri)
        return gw_fail(scope, GW_ERR_INVALID, "no path was given for the file");
    gw_scope reading;
    gw_scope_init_child(&reading, scope);
    gw_gathered *all = gw_gathered_create(&reading, GW_MAX_TENSOR_BYTES);
    gw_source_read(&reading, uri, gw_gathering_sink(all));
    gw_value *bytes = all ? gw_bytes(&reading, all->bytes.items, all->bytes.count) : NULL;
    gw_error_locate(&reading.error, "%s", uri);
    return gw_scope_leave_child(&reading, scope, bytes);
}
