/* A map of tensors as one safetensors file. */
#include "io/formats/safetensors.h"
#include "io/gzip.h"
#include "io/source.h"
#include "io/spool.h"
#include "kernels/device.h"

static bool begin(gw_scope *child, gw_scope *scope, const char *uri)
{
    if (!gw_ok(scope) || !uri || !*uri)
        return gw_fail(scope, GW_ERR_INVALID, "no path was given for the file");
    gw_scope_init_child(child, scope);
    gw_scope_make_plain(child);
    return true;
}

gw_value *gw_read_tensors(gw_scope *scope, const char *uri)
{
    gw_scope reading;
    if (!begin(&reading, scope, uri))
        return NULL;
    gw_spool *spool = gw_spool_create(&reading);
    gw_source_read(&reading, uri, gw_spool_sink(spool));
    gw_buffer *file = gw_spool_finish(&reading, spool);
    gw_stored_arrays arrays = gw_safetensors_read(&reading, file);
    gw_row all = {.scope = &reading};
    for (size_t i = 0; i < arrays.count && gw_ok(&reading); i++) {
        gw_row_put(&all, arrays.items[i].name,
                   (gw_value *)gw_moved(&reading, gw_stored_whole(&reading, &arrays.items[i]),
                                        gw_scope_device(scope)));
        gw_error_locate(&reading.error, "'%s'", arrays.items[i].name);
    }
    gw_value *map = gw_map(&reading, gw_row_args(&all));
    gw_error_locate(&reading.error, "%s", uri);
    return gw_scope_leave_child(&reading, scope, map);
}

static void write_all(gw_scope *scope, gw_args items, const char *uri)
{
    gw_stored_arrays arrays = {0, gw_scope_allocate(scope, items.count + 1, sizeof *arrays.items)};
    gw_row tensors = {.scope = scope};
    for (size_t width = sizeof(double); width; width /= 2) {
        for (size_t i = 0; arrays.items && i < items.count && gw_ok(scope); i += 2) {
            const char *name = gw_string_arg(scope, items, i);
            gw_tensor *tensor = gw_as_real(scope, items.items[i + 1]);
            gw_error_locate(&scope->error, "'%s'", name);
            if (!tensor || gw_dtype_size(tensor->layout.dtype) != width)
                continue;
            arrays.items[arrays.count++] = (gw_stored_array){name, .layout = tensor->layout};
            gw_row_add(&tensors, &tensor->value);
        }
    }
    gw_output *output = gw_output_by_name(scope, uri);
    if (output)
        gw_safetensors_write_header(scope, output->sink, arrays);
    for (size_t i = 0; i < tensors.count; i++) {
        gw_scope one;
        gw_scope_init_child(&one, scope);
        const gw_tensor *packed = gw_packed(&one, gw_as_readable(&one, tensors.items[i]));
        if (packed)
            gw_output_write(scope, output, gw_elements(packed),
                            packed->count * gw_dtype_size(packed->layout.dtype));
        gw_scope_leave_child(&one, scope, NULL);
    }
    gw_output_finish(scope, output);
}

void gw_write_tensors(gw_scope *scope, const char *uri, gw_value *tensors)
{
    gw_scope writing;
    if (!begin(&writing, scope, uri))
        return;
    if (gw_value_expect(&writing, tensors, GW_MAP))
        write_all(&writing, gw_items(&writing, tensors), uri);
    gw_error_locate(&writing.error, "%s", uri);
    gw_scope_leave_child(&writing, scope, NULL);
}
