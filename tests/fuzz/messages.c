#include "tests/fuzz/messages.h"

#include "proto/wire/message.h"
#include "rref/reference.h"
#include "tests/fuzz/target.h"

#include <gradwire/factories.h>

/* A real reference needs a node, with its threads. This has the same fields and nothing behind. */
typedef struct stand_in {
    gw_extension extension;
    uint64_t fields[3];
} stand_in;

static const gw_extension_type stand_in_type;

static stand_in *create_stand_in(gw_scope *scope)
{
    stand_in *created = gw_value_create(scope, GW_REFERENCE, sizeof *created, NULL);
    if (created)
        created->extension.type = &stand_in_type;
    return created;
}

static void write_stand_in(gw_scope *scope, gw_writer *writer, gw_extension *value, uint32_t to)
{
    (void)scope, (void)to;
    const stand_in *written = (stand_in *)value;
    gw_write_array(writer, GW_COUNT_OF(written->fields));
    for (size_t i = 0; i < GW_COUNT_OF(written->fields); i++)
        gw_write_uint(writer, written->fields[i]);
}

static gw_value *read_stand_in(gw_scope *scope, gw_fields *fields, uint32_t from)
{
    (void)from;
    stand_in *read = create_stand_in(scope);
    for (size_t i = 0; read && i < GW_COUNT_OF(read->fields); i++)
        read->fields[i] = gw_read_uint(fields, INT64_MAX);
    return (gw_value *)read;
}

/* With this hook, the decoder goes back for those in a message that has failed. */
static void sending_stand_in(gw_scope *scope, gw_extension *value, uint32_t to)
{
    (void)scope, (void)value, (void)to;
}

static const gw_extension_type stand_in_type = {GW_EXTENSION_REFERENCE, write_stand_in,
                                                sending_stand_in, read_stand_in};
static const gw_codec codec = {.types = {[GW_EXTENSION_REFERENCE] = &stand_in_type}};

/* What kernels rely on. */
static gw_value *check_tensor(gw_scope *scope, gw_value *value, void *unused)
{
    if (gw_kind_of(value) == GW_SPARSE) {
        gw_scope reading; /* an index that is out of range fails only this */
        gw_scope_init_child(&reading, scope);
        gw_sparse_indices(&reading, value);
        gw_scope_clear(&reading);
        check_tensor(scope, gw_sparse_values(scope, value), unused);
        return value;
    }
    const gw_tensor *tensor = (gw_tensor *)value;
    size_t size = gw_dtype_size(tensor->layout.dtype);
    for (size_t i = 0; i < tensor->layout.rank; i++)
        size *= (size_t)tensor->layout.dims[i];
    require(tensor->buffer->size == (gw_has_elements(tensor) ? size : 0));
    return value;
}

static gw_parts encode_again(gw_decoder *decoder, const gw_envelope *envelope, gw_fields *fields)
{
    gw_scope *scope = decoder->scope;
    if (envelope->kind == GW_MESSAGE_ERROR) {
        gw_error error = {0};
        gw_read_error(fields, &error);
        require(error.status != GW_OK);
        return gw_encode_error(scope, envelope, &error);
    }
    const msgpack_object *content = gw_read_object(fields);
    bool is_request = envelope->kind == GW_MESSAGE_REQUEST;
    gw_value *result = is_request ? NULL : gw_decode(decoder, content);
    gw_args args = is_request ? gw_decode_args(decoder, content) : (gw_args){1, &result};
    if (!gw_ok(scope))
        return (gw_parts){0};
    for (size_t i = 0; i < args.count; i++)
        gw_map_tensors(scope, args.items[i], check_tensor, NULL);
    gw_parts again = is_request ? gw_encode_request(scope, &codec, 1, envelope, args)
                                : gw_encode_result(scope, &codec, 1, envelope, result);
    require(gw_ok(scope) || scope->error.status == GW_ERR_NO_MEMORY);
    return again;
}

/* Empty if the message is refused. */
static gw_parts rewrite(const gw_parts *message)
{
    gw_scope scope;
    gw_decoder decoder;
    gw_envelope envelope;
    gw_scope_init(&scope, NULL, NULL);
    gw_fields fields = gw_decoder_begin(&decoder, &scope, &codec, 1, message);
    gw_read_envelope(&fields, &envelope);
    gw_parts again = fields.bad ? (gw_parts){0} : encode_again(&decoder, &envelope, &fields);
    gw_decoder_end(&decoder);
    gw_scope_clear(&scope);
    return again;
}

static bool are_equal(const gw_buffer *a, const gw_buffer *b)
{
    return a == b || (a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0);
}

bool check_message(const gw_parts *message)
{
    gw_parts once = rewrite(message);
    if (!once.count)
        return false;
    gw_parts twice = rewrite(&once);
    require(twice.count == once.count);
    for (size_t i = 0; i < once.count; i++)
        require(are_equal(once.items[i], twice.items[i]));
    gw_parts_clear(&once);
    gw_parts_clear(&twice);
    return true;
}

static gw_value *sample_value(gw_scope *scope, size_t index)
{
    gw_value *rows = gw_zeros(scope, GW_F32, GW_SHAPE(2, 3));
    gw_value *indices = gw_tensor_from(scope, GW_I64, GW_SHAPE(2), (int64_t[]){4, 1});
    gw_value *reference = (gw_value *)create_stand_in(scope);
    gw_value *samples[SAMPLE_COUNT] = {
        gw_nil(scope),
        gw_list(scope, GW_ARGS(gw_bool(scope, true), gw_int(scope, -70000), gw_float(scope, 0.5))),
        gw_map(scope, GW_ARGS(gw_string(scope, "größe"), gw_bytes(scope, "\0\xff", 2))),
        gw_list(scope, GW_ARGS(gw_list(scope, GW_ARGS(reference)), gw_map(scope, GW_NO_ARGS))),
        gw_list(scope, GW_ARGS(rows, gw_zeros(scope, GW_F64, GW_SCALAR_SHAPE))),
        gw_zeros(scope, GW_I32, GW_SHAPE(1, 0, 5)),
        gw_sparse(scope, 5, indices, rows),
        gw_zeros(scope, GW_U8, GW_SHAPE(LARGE_TENSOR_BYTES)),
        gw_keyed(scope, gw_list(scope, GW_ARGS(gw_string(scope, "a"), gw_string(scope, ""))), rows),
    };
    return samples[index];
}

gw_parts sample_message(size_t index)
{
    static const gw_error error = {GW_ERR_TIMEOUT, GW_OUTCOME_UNKNOWN, "too late"};
    gw_envelope envelope = {.call = 300,
                            .limit = 1 << 20,
                            .timeout_ms = index > 3 ? 5000 : GW_TIMEOUT_NONE,
                            .context = {index / 4, 9},
                            .function = "echo"};
    gw_scope scope;
    gw_scope_init(&scope, NULL, NULL);
    gw_value *value = sample_value(&scope, index);
    gw_parts message = index == 0  ? gw_encode_error(&scope, &envelope, &error)
                       : index % 2 ? gw_encode_request(&scope, &codec, 1, &envelope, GW_ARGS(value))
                                   : gw_encode_result(&scope, &codec, 1, &envelope, value);
    require(gw_ok(&scope));
    gw_scope_clear(&scope);
    return message;
}
