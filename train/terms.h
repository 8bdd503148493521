/* All that is fixed when a parameter is created: what it is, how it behaves, and where it is.
 *
 * It travels in parts. A dense parameter has one for each block, and a table one for each server,
 * with that server's shards. Part or shard i is on servers[i % server_count]. In a job with
 * replicas those are tablets, which the shard map places. */
#pragma once

#include "kernels/layout.h"
#include "kernels/random.h"

#include <gradwire/table.h>

/* A counted object, which does not change once it is shared. */
typedef struct gw_terms {
    gw_object object;
    char name[GW_MAX_PARAMETER_NAME + 1];
    gw_layout layout; /* with no device; a table's is f32[GW_KEYED, width] */
    int64_t consistency, staleness;

    /* A table's. */
    int64_t string_keys, admit_after, max_age, max_bytes, wire;
    gw_row_recipe recipe;

    /* From gw_terms_place. */
    int64_t id;     /* no other parameter of the job has had it; above UINT32_MAX */
    int64_t block;  /* a dense one's elements in each part but the last */
    int64_t shards; /* a table's */
    GW_ARRAY(uint32_t) servers;
    int64_t is_pinned;   /* to the one node that its creator named */
    int64_t is_restored; /* so it need not be where its program would have put it */
} gw_terms;

/* Zeros but for the name. The scope owns it. */
gw_terms *gw_terms_create(gw_scope *scope, const char *name);

/* Of all but the place. */
bool gw_terms_check(gw_scope *scope, const gw_terms *terms);
/* Fails the scope if such a parameter cannot have that optimizer. */
bool gw_terms_allow(gw_scope *scope, const gw_terms *terms, const gw_optimizer_options *settings);
/* Fails the scope, naming the first that differs. Without `is_whole`, zeros match anything. */
bool gw_terms_match(gw_scope *scope, const gw_terms *existing, const gw_terms *given,
                    bool is_whole);

/* Cuts it up for its servers, and drops those that get nothing. It keeps any block that it has. */
void gw_terms_place(gw_terms *terms, int64_t id);

/* Reading also checks them. */
gw_value *gw_terms_to_map(gw_scope *scope, const gw_terms *terms);
gw_terms *gw_terms_from_map(gw_scope *scope, const gw_value *map);
/* The same without what holds for one job only. */
gw_value *gw_terms_to_stored(gw_scope *scope, const gw_terms *terms);
gw_terms *gw_terms_from_stored(gw_scope *scope, const gw_value *map);

static inline bool gw_is_table(const gw_terms *terms)
{
    return terms->layout.rank && terms->layout.dims[0] == GW_KEYED;
}

static inline bool gw_has_rounds(const gw_terms *terms)
{
    return terms->consistency != GW_ASYNCHRONOUS;
}
