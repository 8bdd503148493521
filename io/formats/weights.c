#include "io/formats/weights.h"

#include "io/formats/npy.h"
#include "io/formats/safetensors.h"
#include "io/formats/vectors.h"
#include "io/source.h"
#include "io/spool.h"

#include <gradwire/factories.h>

enum { TELLING_BYTES = 16, MOST_LISTED = 8 };

typedef struct intake {
    gw_vector_reader vectors; /* whose format is the file's */
    gw_spool *spool;          /* gets the vectors' values, or all of a file of another format */
    unsigned char start[TELLING_BYTES];
    size_t start_length;
    gw_sink next; /* once the format is known */
} intake;

static void refuse_strangers(gw_scope *scope, const intake *self)
{
    static const char *const strangers[][2] = {
        {"PK\3\4", "a zip archive, as .npz and PyTorch's own files are; give a .npy, safetensors "
                   "or text file"},
        {"\xBA\x16\x4F\x2F", "a fastText model; give its .vec file"},
        {"\xFF\xFE", "UTF-16; save it as UTF-8"},
        {"\xFE\xFF", "UTF-16; save it as UTF-8"},
        {"\x89HDF", "HDF5; give a .npy or safetensors file"},
    };
    for (size_t i = 0; i < GW_COUNT_OF(strangers); i++) {
        if (memcmp(self->start, strangers[i][0], strlen(strangers[i][0])) == 0)
            gw_fail(scope, GW_ERR_INVALID, "it is %s", strangers[i][1]);
    }
}

static bool has_arrays(gw_file_format format)
{
    return format == GW_FORMAT_NPY || format == GW_FORMAT_SAFETENSORS;
}

static void choose_reader(gw_scope *scope, intake *self)
{
    gw_file_format *format = &self->vectors.format;
    if (*format == GW_FORMAT_AUTO && gw_is_npy(self->start, self->start_length))
        *format = GW_FORMAT_NPY;
    else if (*format == GW_FORMAT_AUTO && gw_is_safetensors(self->start, self->start_length))
        *format = GW_FORMAT_SAFETENSORS;
    else if (*format == GW_FORMAT_AUTO)
        refuse_strangers(scope, self);
    self->next =
        has_arrays(*format) ? gw_spool_sink(self->spool) : gw_vector_reader_sink(&self->vectors);
    gw_sink_write(scope, self->next, self->start, self->start_length);
}

static void take_bytes(gw_scope *scope, void *state, const unsigned char *bytes, size_t length)
{
    intake *self = state;
    size_t taken = gw_smaller(length, TELLING_BYTES - self->start_length);
    memcpy(self->start + self->start_length, bytes, taken);
    if (taken && (self->start_length += taken) == TELLING_BYTES)
        choose_reader(scope, self);
    gw_sink_write(scope, self->next, bytes + taken, length - taken);
}

static const gw_stored_array *keys_of(gw_scope *scope, gw_stored_arrays arrays,
                                      const gw_stored_array *values)
{
    return gw_stored_named(arrays, gw_scope_print(scope, "%s" GW_KEYS_SUFFIX, values->name));
}

static const gw_stored_array *choose_array(gw_scope *scope, gw_stored_arrays arrays,
                                           const gw_weights_request *request)
{
    const gw_stored_array *named =
        gw_stored_named(arrays, request->tensor ? request->tensor : request->otherwise);
    if (named)
        return named;
    for (size_t i = 0; !request->tensor && arrays.count <= 2 && i < arrays.count; i++) {
        if (arrays.count == 1 || keys_of(scope, arrays, &arrays.items[i]))
            return &arrays.items[i];
    }
    const char *names = "";
    for (size_t i = 0; i < arrays.count && i < MOST_LISTED; i++)
        names = gw_scope_print(scope, "%s%s'%s'", names, i ? ", " : ": ", arrays.items[i].name);
    gw_fail(scope, GW_ERR_NOT_FOUND, "it has no tensor '%s'; choose one of its %zu%s%s",
            request->tensor ? request->tensor : request->otherwise, arrays.count, names,
            arrays.count > MOST_LISTED ? ", ..." : "");
    return NULL;
}

static gw_weights_file read_safetensors(gw_scope *scope, gw_buffer *file,
                                        const gw_weights_request *request)
{
    gw_stored_arrays arrays = gw_safetensors_read(scope, file);
    const gw_stored_array *values = choose_array(scope, arrays, request);
    if (!values)
        return (gw_weights_file){0};
    const gw_stored_array *keys = keys_of(scope, arrays, values);
    bool has_keys = keys && (keys->layout.dtype == GW_I64 || keys->layout.dtype == GW_U8);
    return (gw_weights_file){*values, has_keys ? gw_stored_whole(scope, keys) : NULL};
}

gw_weights_file gw_weights_read(gw_scope *scope, const gw_weights_request *request)
{
    gw_weights_file found = {0};
    gw_gathered *words = gw_gathered_create(scope, 1 << 30);
    intake self = {.spool = gw_spool_create(scope)};
    self.vectors = (gw_vector_reader){request->format, gw_gathering_sink(words),
                                      .values = gw_spool_sink(self.spool)};
    gw_source_read_telling(scope, request->uri, (gw_sink){take_bytes, .state = &self},
                           request->progress, request->data);
    if (!self.next.write)
        choose_reader(scope, &self);
    if (!has_arrays(self.vectors.format))
        gw_vector_reader_finish(scope, &self.vectors);
    gw_buffer *bytes = gw_spool_finish(scope, self.spool);
    if (!bytes || !words)
        return found;
    if (request->tensor && self.vectors.format != GW_FORMAT_SAFETENSORS)
        gw_fail(scope, GW_ERR_INVALID, "only a safetensors file has tensors to choose from");
    if (self.vectors.format == GW_FORMAT_SAFETENSORS) {
        found = read_safetensors(scope, bytes, request);
    } else if (self.vectors.format == GW_FORMAT_NPY) {
        found.values = gw_npy_read(scope, bytes);
    } else {
        gw_layout layout = {
            GW_F32, GW_DEVICE_CPU, 2, {(int64_t)self.vectors.rows, (int64_t)self.vectors.width}};
        found.values = (gw_stored_array){"", NULL, layout, bytes, .size = bytes->size};
        found.keys = (gw_tensor *)gw_tensor_from(
            scope, GW_U8, GW_SHAPE((int64_t)words->bytes.count), words->bytes.items);
    }
    const char *foreign = found.values.foreign_type;
    if (foreign || !gw_dtype_is_float(found.values.layout.dtype))
        gw_fail(scope, GW_ERR_INVALID, "it holds %s, but weights are f16, bf16, f32 or f64",
                foreign ? foreign : gw_dtype_name(found.values.layout.dtype));
    return found;
}
