#include "server/table/visit.h"

#include "kernels/cpu/loops.h"
#include "kernels/cpu/subnormals.h"
#include "kernels/cpu/team.h"
#include "kernels/portable.h"
#include "train/optimizer.h"
#include "train/parts.h"

enum { GROUP = 32, LINE = 64, MOST_PREFETCHED = 8 * LINE };

enum { COST_A_KEY = 100 };

bool gw_visit_plan(gw_scope *scope, gw_visit *visit, size_t part)
{
    const gw_terms *terms = visit->visitor.terms;
    size_t count = visit->keys.count;
    visit->stops = gw_scope_allocate(scope, count, sizeof *visit->stops);
    visit->runs = gw_scope_allocate(scope, count + 1, sizeof *visit->runs);
    if (!gw_check_keys(scope, terms, &visit->keys))
        return false;
    gw_shard *shard = NULL;
    for (size_t i = 0, last = SIZE_MAX; i < count; i++) {
        uint64_t hash = gw_keys_hash(&visit->keys, i);
        if (gw_shard_of(terms, hash) != last) {
            last = gw_shard_of(terms, hash);
            if (last % terms->servers.count != part)
                return gw_fail(scope, GW_ERR_INVALID, "key %zu is of another server's shard", i);
            shard = &visit->shards[last / terms->servers.count];
            visit->runs[visit->run_count++] = (uint32_t)i;
        }
        visit->stops[i] = (gw_stop){hash, shard};
    }
    visit->runs[visit->run_count] = (uint32_t)count;
    return true;
}

/* These three must be inline, since GCC drops a call to a function that only prefetches. */
GW_INLINE void prefetch_floats(const float *floats, size_t count)
{
    for (size_t at = 0; at < gw_smaller(count * sizeof(float), MOST_PREFETCHED); at += LINE)
        __builtin_prefetch((const char *)floats + at);
}

GW_INLINE void prefetch_row(const gw_visit *visit, const gw_rows *rows, uint32_t row)
{
    if (rows->has_stamps)
        __builtin_prefetch(gw_stamp_of_row(rows, row));
    if (visit->out || visit->update)
        prefetch_floats(gw_values_of_row(rows, row), rows->width);
    if (visit->update && rows->state_width)
        prefetch_floats(gw_state_of_row(rows, row), rows->state_width);
}

/* Nearly all of a row's time would be spent waiting for memory: for its slot in the index, for its
 * page's address, and then for the row. Even a prefetch waits for a miss of the TLB, and only those
 * that are a few instructions apart wait together. So each step is taken for a whole group. */
GW_INLINE void prefetch_group(const gw_visit *visit, const gw_stop *stops, size_t count)
{
    struct {
        const gw_rows *rows;
        gw_probe probe;
        uint32_t row;
    } leads[GROUP];
    size_t probes = 0;
    for (size_t i = 0; i < count; i++) {
        const gw_rows *rows = leads[probes].rows = &stops[i].shard->admitted.rows;
        if (!rows->count)
            continue;
        leads[probes].probe = gw_index_probe(&rows->index, (uint32_t)stops[i].hash);
        __builtin_prefetch(gw_probe_slot(&leads[probes++].probe));
    }
    size_t found = 0;
    for (size_t i = 0; i < probes; i++) {
        const gw_rows *rows = leads[found].rows = leads[i].rows;
        if ((leads[found].row = gw_probe_next(&leads[i].probe)) != GW_NO_ROW)
            __builtin_prefetch(gw_page_of(rows, leads[found++].row));
    }
    for (size_t i = 0; i < found; i++)
        __builtin_prefetch(gw_key_of_row(leads[i].rows, leads[i].row));
    for (size_t i = 0; i < found; i++)
        prefetch_row(visit, leads[i].rows, leads[i].row);
}

/* What updating a row needs, worked out once. */
typedef struct updater {
    gw_update update;
    gw_update_loop *loop;
    size_t state_widths[GW_STATE_KINDS];
} updater;

static updater updater_for(const gw_update *update)
{
    updater ready = {*update, gw_cpu_loops_for(GW_F32)->updates[update->settings->algorithm], {0}};
    for (gw_state_kind kind = 0; kind < GW_STATE_KINDS; kind++)
        ready.state_widths[kind] = gw_state_width(update->settings, kind, update->width);
    return ready;
}

static void update_row(updater *ready, const gw_rows *rows, uint32_t row, const float *gradient)
{
    gw_update *update = &ready->update;
    update->gradient = gradient;
    update->weights = update->new_weights = gw_values_of_row(rows, row);
    for (size_t kind = 0, at = 0; at < rows->state_width; at += ready->state_widths[kind++])
        update->state[kind] = gw_state_of_row(rows, row) + at;
    ready->loop(rows->width, update);
}

static gw_row_key key_at(const gw_visit *visit, size_t position)
{
    return (gw_row_key){visit->stops[position].hash,
                        visit->keys.texts ? visit->keys.texts[position] : NULL};
}

bool gw_visit_has_strangers(const gw_visit *visit)
{
    bool has = false;
    for (size_t i = 0; i < visit->keys.count && !has; i++) {
        gw_shard *shard = visit->stops[i].shard;
        pthread_mutex_lock(&shard->lock);
        has = gw_rows_find(&shard->admitted.rows, key_at(visit, i)) == GW_NO_ROW;
        pthread_mutex_unlock(&shard->lock);
    }
    return has;
}

static void visit_key(const gw_visit *visit, gw_visitor *visitor, updater *ready, size_t position)
{
    gw_shard *shard = visit->stops[position].shard;
    const gw_rows *rows = &shard->admitted.rows;
    gw_row_key key = key_at(visit, position);
    if (visit->given) {
        gw_shard_set(shard, visitor, key, visit->given, position);
        return;
    }
    uint32_t row = gw_shard_reach(shard, visitor, key);
    size_t at = position * rows->width;
    if (visit->update && row != GW_NO_ROW)
        update_row(ready, rows, row, (const float *)visit->update->gradient + at);
    else if (visit->out && row != GW_NO_ROW)
        memcpy(visit->out + at, gw_values_of_row(rows, row), rows->width * sizeof(float));
    else if (visit->out)
        gw_draw_row(&visitor->terms->recipe, key.hash, rows->width, visit->out + at);
}

/* Looks ahead even into the next shards, so long as it can have their locks without waiting. */
typedef struct scout {
    size_t next_run, end_run; /* it has the locks of those before the next */
    size_t next_key;          /* the first that it has not asked memory for */
} scout;

static void look_ahead(const gw_visit *visit, scout *self)
{
    const uint32_t *runs = visit->runs;
    size_t first = self->next_key;
    while (runs[self->next_run] < first + GROUP && self->next_run < self->end_run &&
           pthread_mutex_trylock(&visit->stops[runs[self->next_run]].shard->lock) == 0)
        self->next_run++;
    self->next_key = gw_smaller(first + GROUP, runs[self->next_run]);
    prefetch_group(visit, visit->stops + first, self->next_key - first);
}

static void visit_runs(void *data, size_t first, size_t end)
{
    gw_visit *visit = data;
    const uint32_t *runs = visit->runs;
    gw_visitor visitor = visit->visitor;
    updater ready = visit->update ? updater_for(visit->update) : (updater){0};
    scout ahead = {first, end, runs[first]};
    unsigned mode = gw_flush_subnormals();
    for (size_t run = first; run < end; run++) {
        gw_shard *shard = visit->stops[runs[run]].shard;
        if (ahead.next_run == run) {
            pthread_mutex_lock(&shard->lock);
            ahead.next_run++;
        }
        gw_shard_sweep(shard, &visitor, runs[run + 1] - runs[run]);
        for (size_t i = runs[run]; i < runs[run + 1]; i++) {
            if (i == ahead.next_key)
                look_ahead(visit, &ahead);
            if (!visitor.supply.trouble)
                visit_key(visit, &visitor, &ready, i);
        }
        pthread_mutex_unlock(&shard->lock);
    }
    gw_restore_subnormals(mode);
    if (visitor.supply.trouble)
        visit->trouble = visitor.supply.trouble;
}

gw_status gw_visit_run(gw_visit *visit)
{
    size_t width = (size_t)visit->visitor.terms->layout.dims[1];
    if (visit->run_count)
        gw_cpu_share_out(visit->run_count,
                         visit->keys.count / visit->run_count * (COST_A_KEY + width), visit_runs,
                         visit);
    return visit->trouble;
}
