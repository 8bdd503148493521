#include "train/parts.h"

#include "kernels/ops.h"
#include "kernels/sparse.h"

size_t gw_row_size(const gw_layout *layout)
{
    size_t size = 1;
    for (size_t i = 1; i < layout->rank; i++)
        size *= (size_t)layout->dims[i];
    return size;
}

static size_t element_count(const gw_layout *layout)
{
    return layout->rank ? (size_t)layout->dims[0] * gw_row_size(layout) : 1;
}

size_t gw_part_count(const gw_terms *terms)
{
    if (gw_is_table(terms))
        return terms->servers.count;
    size_t count = element_count(&terms->layout);
    return count ? (count - 1) / (size_t)terms->block + 1 : 1;
}

static bool cuts_rows(const gw_terms *terms)
{
    return !gw_is_table(terms) && gw_part_count(terms) > 1 &&
           (size_t)terms->block % gw_row_size(&terms->layout);
}

bool gw_check_whole_rows(gw_scope *scope, const gw_terms *terms, const char *user)
{
    return !cuts_rows(terms) ||
           gw_fail(scope, GW_ERR_LIMIT,
                   "%s needs rows of at most 4 MiB, or a .server, and it is %s", user,
                   GW_SHOW(&terms->layout));
}

gw_layout gw_block_layout(const gw_terms *terms, size_t part)
{
    gw_layout layout = terms->layout;
    if (gw_part_count(terms) == 1)
        return layout;
    size_t block = (size_t)terms->block;
    size_t count = gw_smaller(block, element_count(&layout) - part * block);
    layout.rank = cuts_rows(terms) ? 1 : layout.rank;
    layout.dims[0] = (int64_t)(count / gw_row_size(&layout));
    return layout;
}

static size_t count_below(const gw_tensor *rising, int64_t limit)
{
    const int64_t *index = gw_elements(rising);
    size_t low = 0;
    for (size_t high = rising->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (index[middle] < limit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

gw_value *gw_block_of(gw_scope *scope, const gw_terms *terms, gw_value *whole, size_t part)
{
    gw_layout layout = gw_block_layout(terms, part);
    size_t first = part * (size_t)terms->block;
    if (gw_kind_of(whole) != GW_SPARSE)
        return (gw_value *)gw_tensor_piece(scope, (gw_tensor *)whole, first, &layout);
    if (gw_part_count(terms) == 1)
        return whole;
    gw_value *indices = gw_sparse_raw_indices(scope, whole);
    if (!indices || !gw_check_whole_rows(scope, terms, "a sparse gradient"))
        return NULL;
    int64_t top = (int64_t)(first / gw_row_size(&layout));
    gw_value *zero = GW_INT_ARG(0);
    gw_value *start = GW_INT_ARG(count_below((gw_tensor *)indices, top));
    gw_value *end = GW_INT_ARG(count_below((gw_tensor *)indices, top + layout.dims[0]));
    return gw_sparse(scope, layout.dims[0],
                     GW_RUN(sub, GW_RUN(slice, indices, zero, start, end), GW_INT_ARG(top)),
                     GW_RUN(slice, gw_sparse_values(scope, whole), zero, start, end));
}

bool gw_check_keys(gw_scope *scope, const gw_terms *terms, const gw_keys *keys)
{
    if ((keys->texts != NULL) != terms->string_keys)
        gw_fail(scope, GW_ERR_INVALID, "its keys are %s",
                terms->string_keys ? "strings, not ids" : "ids, not strings: see .string_keys");
    return gw_ok(scope);
}

/* A counting sort. `next` goes from how many each shard has to where its next key goes. */
static void sort_by_shard(const gw_terms *terms, const gw_distinct *distinct, size_t *next,
                          uint32_t *moved_to, gw_route *route)
{
    size_t parts = terms->servers.count;
    size_t total = 0;
    for (size_t i = 0; i < distinct->count; i++)
        next[gw_shard_of(terms, distinct->hashes[i])]++;
    for (size_t part = 0; part < parts; part++) {
        for (size_t shard = part; shard < (size_t)terms->shards; shard += parts) {
            total += next[shard];
            next[shard] = total - next[shard];
        }
        route->starts[part + 1] = total;
    }
    for (size_t i = 0; i < distinct->count; i++) {
        moved_to[i] = (uint32_t)next[gw_shard_of(terms, distinct->hashes[i])]++;
        route->order[moved_to[i]] = distinct->firsts[i];
    }
}

bool gw_route_keys(gw_scope *scope, const gw_terms *terms, const gw_keys *keys, gw_route *route)
{
    gw_distinct distinct;
    if (!gw_check_keys(scope, terms, keys) || !gw_keys_distinct(scope, keys, &distinct))
        return false;
    *route = (gw_route){.keys = *keys, .places = distinct.places};
    route->order = gw_scope_allocate(scope, distinct.count + 1, sizeof *route->order);
    route->starts = gw_scope_allocate(scope, terms->servers.count + 1, sizeof *route->starts);
    size_t *next = gw_scope_allocate(scope, (size_t)terms->shards, sizeof *next);
    uint32_t *moved_to = gw_scope_allocate(scope, distinct.count + 1, sizeof *moved_to);
    if (!moved_to)
        return false;
    sort_by_shard(terms, &distinct, next, moved_to, route);
    int64_t *places = gw_elements(route->places);
    for (size_t i = 0; i < keys->count; i++)
        places[i] = moved_to[places[i]];
    return true;
}

gw_tensor *gw_route_gradient(gw_scope *scope, const gw_terms *terms, gw_value *keyed,
                             gw_route *route)
{
    gw_keys keys;
    if (!gw_sparse_keys(scope, keyed, &keys) || !gw_route_keys(scope, terms, &keys, route))
        return NULL;
    return (gw_tensor *)gw_sparse_add_up(scope, keyed, &route->places->value,
                                         (int64_t)gw_route_count(route, 0, terms->servers.count));
}

gw_value *gw_route_pack(gw_scope *scope, const gw_route *route, size_t first, size_t end)
{
    return (gw_value *)gw_keys_pick(scope, &route->keys, route->order + route->starts[first],
                                    gw_route_count(route, first, end));
}

gw_tensor *gw_route_rows(gw_scope *scope, const gw_route *route, const gw_tensor *rows,
                         size_t first, size_t end)
{
    if (!rows)
        return NULL;
    gw_layout layout = rows->layout;
    layout.dims[0] = (int64_t)gw_route_count(route, first, end);
    return gw_tensor_piece(scope, rows, route->starts[first] * (size_t)layout.dims[1], &layout);
}
