/* The envelope around a call's arguments or result. docs/protocol.md has the fields. */
#pragma once

#include "base/spans.h"
#include "proto/wire/codec.h"

#include <gradwire/call.h>

typedef enum gw_message_kind {
    GW_MESSAGE_REQUEST,
    GW_MESSAGE_RESULT,
    GW_MESSAGE_ERROR
} gw_message_kind;

typedef struct gw_envelope {
    gw_message_kind kind;
    uint64_t call;    /* 0 in a request that wants no reply */
    uint64_t span;    /* the one that wrote it, or 0 */
    gw_traces traces; /* that want this call's work in particular */

    /* Replies only: how much the caller may have charged to its window in all. */
    uint64_t limit;

    /* Requests only. */
    int64_t timeout_ms; /* the time that remains, or GW_TIMEOUT_NONE */
    gw_id context;      /* all zeros for none */
    uint64_t keep;      /* the caller's number for a result that the callee is to keep, or 0 */
    uint64_t charge;    /* what the request takes of the caller's window */
    uint64_t ticket;    /* or else the call that got it room */
    char function[GW_MAX_FUNCTION_NAME + 1];
} gw_envelope;

/* These errors go to the scope, and leave the parts empty. */
gw_parts gw_encode_request(gw_scope *scope, const gw_codec *codec, uint32_t to,
                           const gw_envelope *envelope, gw_args args);
gw_parts gw_encode_result(gw_scope *scope, const gw_codec *codec, uint32_t to,
                          const gw_envelope *request, gw_value *result);
gw_parts gw_encode_error(gw_scope *scope, const gw_envelope *request, const gw_error *error);

/* Leaves `fields` at the arguments, the result or the error. If it is malformed, the envelope
 * holds as much as could be read, so that the sender can be told. */
void gw_read_envelope(gw_fields *fields, gw_envelope *envelope);
/* The same for a body that this node wrote. */
void gw_peek_envelope(const gw_buffer *body, gw_envelope *envelope);
/* The field after a request's arguments, if it has one: gives the function's scope its modes. */
void gw_read_origin(gw_scope *scope, gw_fields *fields, const char *caller, const char *function,
                    const char *callee);
void gw_read_error(gw_fields *fields, gw_error *error);
