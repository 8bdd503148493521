/* Who holds which value: the protocol behind a reference's lifetime, for one node. No sockets,
 * clocks or locks: it takes an event and gives the actions for the caller to perform.
 *
 * Every copy of a reference is one claim, which the owner counts by holder. An owner that sends a
 * reference counts the claim at once. Any other sender pins its own copy, the receiver claims, and
 * the owner's confirmation releases the pin. Channels deliver once and in order, so a holder's drop
 * never overtakes its claim, or a message that took the reference to the owner.
 *
 * The caller must see to one thing: the owner knows of a value before a third node hears of it. */
#pragma once

#include "base/array.h"
#include "base/dict.h"
#include "proto/wire/message.h"

typedef enum gw_ledger_event_kind {
    GW_LEDGER_CREATED,  /* this node now owns `object`, and `peer` has the first claim */
    GW_LEDGER_SENDING,  /* the copy `object` is about to go to `peer` */
    GW_LEDGER_RECEIVED, /* a copy came from `peer` */
    GW_LEDGER_LET_GO,   /* one of this node's copies has ended */
    GW_LEDGER_CLAIM,    /* from `peer`, which got its copy from `other` */
    GW_LEDGER_CONFIRM,  /* from the owner: `other` has claimed what this node sent it */
    GW_LEDGER_DROP,     /* from `peer` */
    GW_LEDGER_GONE      /* `peer` is */
} gw_ledger_event_kind;

typedef struct gw_ledger_event {
    gw_ledger_event_kind kind;
    gw_id id;
    uint32_t owner; /* for the events of this node's own copies */
    uint32_t peer, other;
    void *object; /* counted; the ledger takes its own hold */
} gw_ledger_event;

/* Either release an object, or have `to` take a claim, a confirmation or a drop from this node. */
typedef struct gw_ledger_action {
    void *release;
    uint32_t to;
    gw_ledger_event_kind kind;
    gw_id id;
    uint32_t other;
} gw_ledger_action;

typedef GW_ARRAY(gw_ledger_action) gw_ledger_actions;

/* All zeros is an empty ledger, once `self` is set. */
typedef struct gw_ledger {
    uint32_t self;
    gw_dict owned, pins, gone;
} gw_ledger;

/* Adds to `actions`. After GW_ERR_NO_MEMORY nothing has changed, and the event can be given again.
 * GW_ERR_EXISTS is for a value that was created before. */
gw_status gw_ledger_step(gw_ledger *ledger, const gw_ledger_event *event,
                         gw_ledger_actions *actions);

/* The object of a value that this node owns; NULL if nobody has a claim on it any more. */
void *gw_ledger_find(const gw_ledger *ledger, gw_id id);

/* Tells `count` of each holder's claims on each value that this node owns. */
void gw_ledger_count_claims(const gw_ledger *ledger,
                            void (*count)(void *data, uint32_t holder, size_t claims), void *data);

/* Gives up everything. */
void gw_ledger_clear(gw_ledger *ledger, gw_ledger_actions *actions);
