/* The caller's side of a call. */
#pragma once

#include "proto/rpc/future.h"

/* (call): the caller no longer wants the result of that call, or the room that it got. */
#define GW_CANCEL "gw.cancel"

typedef enum gw_call_flags {
    GW_WITH_CONTEXT,
    /* For the library's own calls, along which no gradient comes back. */
    GW_WITHOUT_CONTEXT,
    /* The same for those of which each thread has only a few at a time. They never wait for room.
     */
    GW_AS_CONTROL
} gw_call_flags;

/* Any failure but lack of memory goes to the future. */
gw_future *gw_call_start(gw_scope *scope, uint32_t to, const char *function, gw_args args,
                         gw_call_flags flags);
/* The same. If the result is a large tensor of the landing's size, it may arrive there, which saves
 * a copy. The landing may be NULL. */
gw_future *gw_call_into(gw_scope *scope, uint32_t to, const char *function, gw_args args,
                        gw_call_flags flags, gw_buffer *landing);
/* As gw_call_start with the context, for a call that errors and reports know by another name. */
gw_future *gw_call_known_as(gw_scope *scope, uint32_t to, const char *function, gw_args args,
                            const char *alias);
gw_value *gw_call_and_wait(gw_scope *scope, uint32_t to, const char *function, gw_args args,
                           gw_call_flags flags);
/* To the head, as control. If another takes its place meanwhile, that one is called in turn, so the
 * function must bear being run twice. */
gw_value *gw_call_head(gw_scope *scope, const char *function, gw_args args);
/* For one that does not: after a failure in `attempt`, a child of `scope`, says whether to try
 * again. It then has cleared the error. */
bool gw_head_may_have_moved(gw_scope *scope, gw_scope *attempt, gw_time deadline);

/* A call that may have to go to one node after another. It waits on after GW_ERR_PEER_LOST. */
gw_future *gw_call_prepare(gw_scope *scope, const char *function);
/* Sends it, perhaps again, and ignores those that it went to before. Any failure goes to the
 * future, as does an error that the scope has already. */
void gw_call_aim(gw_scope *scope, gw_future *future, uint32_t to, gw_args args,
                 gw_call_flags flags);

/* No reply comes: the callee keeps the result under this number, or drops it if that is 0. A
 * failure to send goes to the scope. */
void gw_call_one_way(gw_scope *scope, uint32_t to, const char *function, gw_args args,
                     uint64_t keep);

/* A one-way control call with no deadline or trace, for a function that runs in order. It fails
 * the scope only if it is too large, since a node that is gone needs no news. It is false only for
 * lack of memory. */
bool gw_notify(gw_scope *scope, uint32_t to, const char *function, gw_args args);
/* The same for one that somebody waits for, so that traces show it. */
bool gw_notify_traced(gw_scope *scope, uint32_t to, const char *function, gw_args args);
/* The same again for one that is not to wait for company. */
bool gw_notify_promptly(gw_scope *scope, uint32_t to, const char *function, gw_args args);
/* As gw_notify, with integers for arguments. */
bool gw_notify_numbers(gw_node *node, uint32_t to, const char *function, const uint64_t *numbers,
                       size_t count);

/* When a call that starts now in this scope must end. */
gw_time gw_call_deadline(const gw_scope *scope);

/* Says in which call an error arose. An empty name says nothing. */
void gw_locate_call(gw_error *error, gw_node *node, uint32_t to, const char *function);

/* The decoder's scope has failed if the envelope is malformed. */
void gw_reply_arrived(gw_decoder *decoder, const gw_delivery *delivery, const gw_envelope *envelope,
                      gw_fields *fields);
