#include "proto/wire/message.h"

static void begin(gw_writer *writer, gw_message_kind kind, const gw_envelope *envelope,
                  size_t more_fields)
{
    gw_write_array(writer, (kind == GW_MESSAGE_REQUEST ? 3U : 4U) + more_fields);
    gw_write_uint(writer, kind);
    gw_write_uint(writer, envelope->call);
    uint64_t traces = kind == GW_MESSAGE_REQUEST ? envelope->traces : 0;
    gw_write_uint(writer, traces << GW_SPAN_ID_BITS | envelope->span);
    if (kind != GW_MESSAGE_REQUEST)
        gw_write_uint(writer, envelope->limit);
}

static void write_origin(gw_writer *writer, const gw_modes *modes)
{
    gw_write_array(writer, 3);
    gw_write_text(writer, modes ? modes->calls : "");
    gw_write_text(writer, modes ? modes->label : "");
    gw_write_uint(writer, modes && modes->checked_ops);
}

void gw_read_origin(gw_scope *scope, gw_fields *fields, const char *caller, const char *function,
                    const char *callee)
{
    gw_modes *modes = gw_scope_own_modes(scope);
    char calls[sizeof modes->calls];
    char label[sizeof modes->label];
    gw_fields origin = gw_fields_of(gw_read_object(fields));
    gw_read_text(&origin, calls, sizeof calls);
    gw_read_text(&origin, label, sizeof label);
    bool detects_anomalies = gw_read_uint(&origin, UINT64_MAX) & 1;
    if (origin.bad)
        gw_fail(scope, GW_ERR_PROTOCOL, "the request's origin is malformed");
    if (!gw_ok(scope))
        return;
    gw_modes_add_call(modes, *calls ? calls : caller, label, function, callee);
    if (detects_anomalies)
        gw_start_tally(scope, &modes->checked_ops);
}

gw_parts gw_encode_request(gw_scope *scope, const gw_codec *codec, uint32_t to,
                           const gw_envelope *envelope, gw_args args)
{
    gw_encoder encoder;
    gw_writer *writer = &encoder.writer;
    gw_encoder_begin(&encoder, scope, codec, to);
    bool has_origin = scope->context || (scope->modes && scope->modes->checked_ops);
    begin(writer, GW_MESSAGE_REQUEST, envelope, 7U + has_origin);
    gw_write_text(writer, envelope->function);
    if (envelope->timeout_ms == GW_TIMEOUT_NONE)
        gw_write_nil(writer);
    else
        gw_write_uint(writer, (uint64_t)envelope->timeout_ms);
    if (envelope->context.node) {
        gw_write_array(writer, 2);
        gw_write_uint(writer, envelope->context.node);
        gw_write_uint(writer, envelope->context.number);
    } else {
        gw_write_nil(writer);
    }
    gw_write_uint(writer, envelope->keep);
    gw_write_uint(writer, envelope->charge);
    gw_write_uint(writer, envelope->ticket);
    gw_encode_args(&encoder, args);
    if (has_origin)
        write_origin(writer, scope->modes);
    return gw_encoder_finish(&encoder);
}

gw_parts gw_encode_result(gw_scope *scope, const gw_codec *codec, uint32_t to,
                          const gw_envelope *request, gw_value *result)
{
    gw_encoder encoder;
    gw_encoder_begin(&encoder, scope, codec, to);
    begin(&encoder.writer, GW_MESSAGE_RESULT, request, 1);
    gw_encode(&encoder, result);
    return gw_encoder_finish(&encoder);
}

gw_parts gw_encode_error(gw_scope *scope, const gw_envelope *request, const gw_error *error)
{
    gw_encoder encoder;
    gw_encoder_begin(&encoder, scope, NULL, 0);
    begin(&encoder.writer, GW_MESSAGE_ERROR, request, 3);
    gw_write_uint(&encoder.writer, error->status);
    gw_write_uint(&encoder.writer, error->outcome);
    gw_write_text(&encoder.writer, error->text);
    return gw_encoder_finish(&encoder);
}

void gw_read_envelope(gw_fields *fields, gw_envelope *envelope)
{
    *envelope = (gw_envelope){.kind = (gw_message_kind)gw_read_uint(fields, GW_MESSAGE_ERROR)};
    if (fields->bad)
        return;
    envelope->call = gw_read_uint(fields, UINT64_MAX);
    uint64_t trace = gw_read_uint(fields, INT64_MAX);
    envelope->traces = (gw_traces)(trace >> GW_SPAN_ID_BITS);
    envelope->span = trace & ((UINT64_C(1) << GW_SPAN_ID_BITS) - 1);
    if (envelope->kind != GW_MESSAGE_REQUEST) {
        envelope->limit = gw_read_uint(fields, UINT64_MAX);
        return;
    }
    gw_read_text(fields, envelope->function, sizeof envelope->function);
    envelope->timeout_ms =
        gw_read_nil(fields) ? GW_TIMEOUT_NONE : (int64_t)gw_read_uint(fields, INT64_MAX);
    if (!gw_read_nil(fields)) {
        gw_fields context = gw_fields_of(gw_read_object(fields));
        envelope->context.node = gw_read_node_id(&context);
        envelope->context.number = gw_read_uint(&context, INT64_MAX);
        fields->bad |= context.bad;
    }
    envelope->keep = gw_read_uint(fields, INT64_MAX);
    envelope->charge = gw_read_uint(fields, UINT32_MAX);
    envelope->ticket = gw_read_uint(fields, INT64_MAX);
    fields->bad |= envelope->call && envelope->keep; /* a result is sent or kept, not both */
}

void gw_peek_envelope(const gw_buffer *body, gw_envelope *envelope)
{
    gw_scope scope;
    gw_decoder decoder;
    gw_parts message = {(gw_buffer *[]){(gw_buffer *)body}, 1, 1};
    gw_scope_init(&scope, NULL, NULL);
    gw_fields fields = gw_decoder_begin(&decoder, &scope, NULL, 0, &message);
    gw_read_envelope(&fields, envelope);
    gw_decoder_end(&decoder);
}

void gw_read_error(gw_fields *fields, gw_error *error)
{
    char text[sizeof error->text];
    gw_status status = (gw_status)gw_read_uint(fields, UINT16_MAX);
    gw_outcome outcome = (gw_outcome)gw_read_uint(fields, GW_OUTCOME_UNKNOWN);
    gw_read_text(fields, text, sizeof text);
    if (fields->bad)
        gw_error_set(error, GW_ERR_PROTOCOL, "the reply is a malformed error");
    else
        gw_error_set(error, status, "%s", text);
    error->outcome = fields->bad ? GW_OUTCOME_UNKNOWN : outcome;
}
