/* The one ordered path of a tablet's changes. Its primary notes the effect of each, and the other
 * copies bring those about in the same order. Parts of no tablet have no journal. */
#pragma once

#include "base/value.h"

/* Each is a list: its kind, a part's id and number, and then these. The numbers cross the wire. */
typedef enum gw_effect {
    GW_EFFECT_OPEN = 0,   /* terms, weights or nil, settings or nil, past: in place of any */
    GW_EFFECT_DROP = 1,   /* nothing; it is of all the parts with that id */
    GW_EFFECT_EQUIP = 2,  /* settings */
    GW_EFFECT_SET = 3,    /* setting, value */
    GW_EFFECT_ASSIGN = 4, /* what GW_PARAMETER_ASSIGN has after the part's number */
    GW_EFFECT_APPLY = 5,  /* gradient */
    GW_EFFECT_LOOK = 6,   /* keys, which are used */
    GW_EFFECT_SEAT = 7,   /* the last round that is decided, and then a member's seat or nothing */
    GW_EFFECT_ACCEPT = 8, /* member, rank, round, gradient: for the open round */
    GW_EFFECT_CLOSE = 9,  /* the last round that is decided: the open one is applied */
    GW_EFFECT_SHARD = 10, /* index, piece: in place of all that a table's shard has */
    GW_EFFECT_DEED = 11,  /* of no part: writer, sequence, floor, whether it succeeded */
} gw_effect;

typedef struct gw_journal {
    pthread_mutex_t lock; /* held around all work on the tablet's parts */
    atomic_bool is_primary;
    bool is_open;   /* this server may change them of its own accord */
    bool is_noting; /* and another is to hear of it */
    gw_scope scope; /* has the effects since the last commit */
    gw_row effects;
    void (*commit)(struct gw_journal *self);
} gw_journal;

/* For work that no request brings. False if that is not for this server to do. Both accept NULL. */
bool gw_journal_enter(gw_journal *journal);
void gw_journal_leave(gw_journal *journal);

void gw_journal_note(gw_journal *journal, gw_effect kind, int64_t id, size_t part, gw_args details);

/* The details, which can use the scope `notes`, are evaluated only if they are wanted. */
#define GW_NOTE(part, kind, details)                                                               \
    do {                                                                                           \
        gw_scope *notes =                                                                          \
            (part)->journal && (part)->journal->is_noting ? &(part)->journal->scope : NULL;        \
        if (notes)                                                                                 \
            gw_journal_note((part)->journal, kind, (part)->terms->id, (part)->number, details);    \
    } while (0)
