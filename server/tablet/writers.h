/* Which of each writer's calls have changed a tablet. Every copy has this, so a call that is sent
 * again to a new primary is not applied twice. Not thread-safe. */
#pragma once

#include "base/array.h"
#include "base/dict.h"

typedef struct gw_writer_record {
    int64_t last;                /* the highest that has changed anything */
    GW_ARRAY(int64_t) succeeded; /* of those that it may yet send again */
} gw_writer_record;

/* Of records, by the writer's id. All zeros is empty. */
typedef gw_dict gw_writers;

typedef struct gw_deed {
    uint32_t writer;
    int64_t sequence;
    int64_t floor; /* the writer has had the answers to all below this */
    bool has_succeeded;
} gw_deed;

typedef enum gw_precedent {
    GW_UNSEEN,
    GW_SUCCEEDED,
    GW_PASSED_OVER /* it failed, or changed nothing; it is too late for it to change anything */
} gw_precedent;

gw_precedent gw_writers_look_up(const gw_writers *writers, uint32_t writer, int64_t sequence);
/* False when out of memory. */
bool gw_writers_note(gw_writers *writers, gw_deed deed);
void gw_writers_clear(gw_writers *writers);
