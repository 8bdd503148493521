/* Runs a part's rounds: holds pushes and pulls until their turn, and does the work that each event
 * lets go ahead, on the thread that brought it. */
#pragma once

#include "proto/rpc/future.h"
#include "server/part.h"

#define GW_LAST_ROUND (INT64_MAX / 2)

/* A push or a pull in a part's rounds. A copy's have no promise. */
typedef struct gw_round_errand {
    gw_ticket ticket;
    gw_future *promise; /* held, but not kept: it fails when its request is given up */
    gw_value *payload;  /* held: a gradient, or a table's keys */
    gw_reading reading;
    gw_time deadline;
} gw_round_errand;

/* A chain of them. With an error, it fails their promises. */
void gw_free_errands(gw_ticket *chain, const gw_error *error);

/* Applies their mean, in which a nil counts as zeros. Returns whether the round is done with. */
bool gw_close_round(gw_scope *scope, gw_part *part, const gw_ticket *pushes);

/* Each gives a promise in the scope, for nil or for the weights. The gradient has been checked. */
gw_future *gw_order_push(gw_scope *scope, gw_part *part, uint32_t member, int64_t round,
                         gw_value *gradient);
gw_future *gw_order_pull(gw_scope *scope, gw_part *part, uint32_t member, gw_value *keys,
                         gw_reading reading);

/* Whether a push that has come again had taken effect. */
bool gw_order_has_taken(gw_part *part, uint32_t member, int64_t round);

/* As gw_rounds_join. Several can be seated before anything goes ahead. */
int64_t gw_order_seat(gw_scope *scope, gw_part *part, uint32_t member, int rank, int64_t least);
void gw_order_unseat(gw_part *part, uint32_t member);
void gw_order_advance(gw_node *node, gw_part *part);
/* From [member, rank, ...], unless the part has had its first members. It passes over those that
 * have joined or left by themselves. */
void gw_order_seat_first(gw_scope *scope, gw_part *part, gw_args members);

/* For a synchronous part: closes no more rounds, and gives the last that it has. */
int64_t gw_order_hold(gw_part *part);
/* It may go on up to that round, which is INT64_MAX for no limit. */
void gw_order_allow(gw_part *part, int64_t round);
bool gw_order_is_at_rest(gw_part *part);

/* Fails those whose deadline is near, saying who holds them up. With `seeks_dead` it also forgets
 * the members that are gone. */
void gw_order_review(gw_node *node, gw_part *part, bool seeks_dead);

/* Fails all that wait, since another server is to serve them. */
void gw_order_dismiss(gw_part *part, const gw_error *error);

/* For a part that is deleted: fails all that wait or come later. */
void gw_order_end(gw_node *node, gw_part *part);
