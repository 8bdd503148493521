#include "server/table/table.h"

#include "kernels/ops.h"
#include "kernels/sparse.h"
#include "server/save/portrait.h"
#include "server/table/visit.h"
#include "train/parts.h"
#include "train/pieces.h"

typedef struct table {
    gw_part part;
    gw_arena arena;
    _Atomic int64_t steps; /* the optimizer's, for lookups, which do not take the part's lock */
    size_t shard_count;
    gw_shard shards[];
} table;

static size_t width_of(const gw_part *part)
{
    return (size_t)part->terms->layout.dims[1];
}

static void report(gw_scope *scope, const table *self, gw_status trouble, const char *what)
{
    if (trouble == GW_ERR_LIMIT)
        gw_quota_refuse(scope, self->arena.quota, what);
    else if (trouble)
        gw_scope_no_memory(scope);
}

static gw_part_size measure(gw_part *part)
{
    table *self = (table *)part;
    gw_part_size size = {.bytes = self->arena.charged};
    for (size_t i = 0; i < self->shard_count; i++) {
        pthread_mutex_lock(&self->shards[i].lock);
        size.rows += self->shards[i].admitted.rows.count;
        pthread_mutex_unlock(&self->shards[i].lock);
    }
    return size;
}

/* No change of a setting that a table allows needs other state. */
static void fit_state(gw_scope *scope, gw_part *part)
{
    table *self = (table *)part;
    const gw_optimizer_options *settings = &part->optimizer.settings;
    size_t total = 0;
    for (gw_state_kind kind = 0; kind < GW_STATE_KINDS; kind++)
        total += gw_state_width(settings, kind, width_of(part));
    if (part->has_optimizer)
        return;
    if (!gw_quota_has_room(self->arena.quota, measure(part).rows * total * sizeof(float))) {
        report(scope, self, GW_ERR_LIMIT, "the optimizer's state");
        return;
    }
    gw_supply supply = {&self->arena, .may_exceed = true};
    float *first = total ? gw_supply_take(&supply, total * sizeof(float)) : NULL;
    size_t at = 0;
    for (gw_state_kind kind = 0; first && kind < GW_STATE_KINDS; kind++) {
        for (size_t left = gw_state_width(settings, kind, width_of(part)); left; left--)
            first[at++] = (float)gw_first_state(settings, kind);
    }
    for (size_t i = 0; i < self->shard_count && !supply.trouble; i++) {
        pthread_mutex_lock(&self->shards[i].lock);
        gw_rows_set_state(&self->shards[i].admitted.rows, &supply, first, total);
        pthread_mutex_unlock(&self->shards[i].lock);
    }
    report(scope, self, supply.trouble, "the optimizer's state");
}

/* A step ages the rows of every shard. */
static bool preserve_for(gw_scope *scope, table *self, const gw_visit *visit)
{
    gw_access access = visit->visitor.access;
    bool reaches_all = access == GW_UPDATING && self->part.terms->max_age;
    size_t count = reaches_all ? self->shard_count : visit->run_count;
    for (size_t i = 0; access != GW_READING && self->part.portrait && i < count; i++)
        gw_preserve(scope, &self->part,
                    reaches_all ? i : (size_t)(visit->stops[visit->runs[i]].shard - self->shards));
    return gw_ok(scope);
}

/* A tablet's copies could not stop at the same row. So a visit there is refused whole, once the
 * server is full, and may otherwise take it past that. */
static bool fits_tablet(gw_scope *scope, const table *self, const gw_visit *visit)
{
    gw_access access = visit->visitor.access;
    bool adds_rows = access == GW_SIGHTING || access == GW_ASSIGNING ||
                     (access == GW_PREPARING && self->part.terms->admit_after <= 1);
    if (adds_rows && !gw_quota_has_room(self->arena.quota, 1) && gw_visit_has_strangers(visit))
        report(scope, self, GW_ERR_LIMIT, "a new row");
    return gw_ok(scope);
}

static bool plan(gw_scope *scope, table *self, gw_access access, gw_value *packed, gw_visit *visit)
{
    *visit = (gw_visit){
        .visitor = {self->part.terms,
                    access,
                    self->steps,
                    {&self->arena, .may_exceed = access == GW_UPDATING || self->part.journal}},
        .shards = self->shards};
    return gw_keys_read(scope, packed, &visit->keys) &&
           gw_visit_plan(scope, visit, self->part.number) &&
           (!self->part.journal || fits_tablet(scope, self, visit));
}

static gw_value *look_up(gw_scope *scope, gw_part *part, gw_value *keys, gw_reading reading)
{
    table *self = (table *)part;
    gw_visit visit;
    if (!plan(scope, self, reading == GW_USING ? GW_SIGHTING : GW_READING, keys, &visit) ||
        !preserve_for(scope, self, &visit))
        return NULL;
    gw_layout layout = part->terms->layout;
    layout.dims[0] = (int64_t)visit.keys.count;
    gw_tensor *rows = gw_tensor_create(scope, &layout);
    if (!rows)
        return NULL;
    visit.out = gw_elements(rows);
    report(scope, self, gw_visit_run(&visit), "a new row");
    return (gw_value *)gw_converted(scope, rows,
                                    reading == GW_EXACTLY ? GW_F32 : (gw_dtype)part->terms->wire);
}

/* Whether the quota would hold even if every key were new, and split a segment of the index. */
static bool has_ample_room(const table *self, size_t keys)
{
    size_t row = (1 + GW_STATE_KINDS) * width_of(&self->part) * sizeof(float);
    size_t pages = gw_smaller(keys, self->shard_count) * (64 << 10);
    return gw_quota_has_room(self->arena.quota, keys * (row + sizeof(gw_segment)) + pages);
}

static gw_value *widened(gw_scope *scope, const gw_terms *terms, gw_value *gradient)
{
    if (!gw_is_keyed(gradient))
        return gw_fail(scope, GW_ERR_INVALID, "a table's gradient has keys: see gw_keyed");
    gradient = gw_moved_if_tensor(scope, gradient, GW_DEVICE_CPU);
    gw_tensor *rows = gw_as_real(scope, gw_sparse_values(scope, gradient));
    if (!rows || rows->layout.dtype != terms->wire)
        return gradient;
    return gw_sparse_of(scope, GW_KEYED, gw_sparse_raw_indices(scope, gradient),
                        (gw_value *)gw_converted(scope, rows, GW_F32));
}

/* Near the limit the rows are made now, while a refusal still leaves the update wholly undone. */
static gw_value *check(gw_scope *scope, gw_part *part, gw_value *gradient)
{
    table *self = (table *)part;
    gw_visit visit;
    gradient =
        gw_gradient_for_update(scope, widened(scope, part->terms, gradient), &part->terms->layout);
    if (!gradient || !gw_sparse_keys(scope, gradient, &visit.keys) ||
        !plan(scope, self, GW_PREPARING, gw_sparse_raw_indices(scope, gradient), &visit))
        return NULL;
    if (!part->journal && !has_ample_room(self, visit.keys.count) &&
        preserve_for(scope, self, &visit))
        report(scope, self, gw_visit_run(&visit), "a new row");
    return gw_ok(scope) ? gradient : NULL;
}

static gw_value *average(gw_scope *scope, gw_part *part, gw_args gradients, double share)
{
    gw_row keys = {.scope = scope};
    gw_row rows = {.scope = scope};
    gw_row_add(&keys, GW_INT_ARG(0));
    gw_row_add(&rows, GW_INT_ARG(0));
    for (size_t i = 0; i < gradients.count; i++) {
        gw_row_add(&keys, gw_sparse_raw_indices(scope, gradients.items[i]));
        gw_row_add(&rows, gw_sparse_values(scope, gradients.items[i]));
    }
    gw_value *all = gw_sparse_of(
        scope, GW_KEYED, gw_op_run(scope, GW_OP_cat, gw_row_args(&keys)),
        GW_RUN(mul, gw_op_run(scope, GW_OP_cat, gw_row_args(&rows)), gw_float(scope, share)));
    gw_route route;
    gw_tensor *sums = gw_route_gradient(scope, part->terms, all, &route);
    return sums ? gw_sparse_of(scope, GW_KEYED,
                               gw_route_pack(scope, &route, part->number, part->number + 1),
                               &sums->value)
                : NULL;
}

/* A shard that no key comes to must lose its old rows too. */
static void sweep_all(table *self, const gw_visitor *visitor)
{
    for (size_t i = 0; self->part.terms->max_age && i < self->shard_count; i++) {
        pthread_mutex_lock(&self->shards[i].lock);
        gw_shard_sweep(&self->shards[i], visitor, 0);
        pthread_mutex_unlock(&self->shards[i].lock);
    }
}

static bool apply(gw_scope *scope, gw_part *part, gw_value *gradient)
{
    table *self = (table *)part;
    gw_visit visit;
    if (!plan(scope, self, GW_UPDATING, gw_sparse_raw_indices(scope, gradient), &visit) ||
        !preserve_for(scope, self, &visit))
        return false;
    gw_update update;
    pthread_mutex_lock(&part->lock);
    gw_optimizer_options settings = part->optimizer.settings;
    bool can_change = gw_optimizer_begin_step(&part->optimizer, &update);
    visit.visitor.steps = self->steps++;
    pthread_mutex_unlock(&part->lock);
    update.settings = &settings;
    update.width = width_of(part);
    update.gradient = gw_elements((gw_tensor *)gw_sparse_values(scope, gradient));
    visit.update = can_change ? &update : NULL;
    if (gw_visit_run(&visit))
        gw_fail(scope, GW_ERR_NO_MEMORY, "out of memory for a new row, after some were updated");
    sweep_all(self, &visit.visitor);
    return true;
}

/* NULL for nil. With `width`, it may have any. */
static const void *column_in(gw_scope *scope, gw_args columns, gw_column which, gw_layout layout,
                             size_t *width)
{
    gw_value *given = gw_arg(scope, columns, which);
    const gw_tensor *tensor = gw_kind_of(given) == GW_NIL && which != GW_COLUMN_VALUES
                                  ? NULL
                                  : gw_as_readable(scope, given);
    if (tensor && width)
        *width = (size_t)(layout.dims[1] = gw_last_size(&tensor->layout));
    if (tensor && !gw_layout_equal(&tensor->layout, &layout))
        gw_fail(scope, GW_ERR_INVALID, "its %s should be %s, not %s", gw_column_names[0][which],
                GW_SHOW(&layout), GW_SHOW(&tensor->layout));
    return tensor && gw_ok(scope) ? gw_elements(tensor) : NULL;
}

/* The cursors are those of the shard, or if that is NULL of the first key's. */
static void assign_in(gw_scope *scope, table *self, gw_shard *shard, gw_args args)
{
    gw_part *part = &self->part;
    gw_given_rows given = {.are_candidates = gw_as_bool(scope, gw_arg(scope, args, 0))};
    gw_args columns = args.count ? (gw_args){args.count - 1, args.items + 1} : args;
    gw_visit visit;
    if (!plan(scope, self, GW_ASSIGNING, gw_arg(scope, columns, GW_COLUMN_KEYS), &visit))
        return;
    int64_t count = (int64_t)visit.keys.count;
    gw_layout rows = {
        GW_F32, GW_DEVICE_CPU, 2, {count, given.are_candidates ? 1 : (int64_t)width_of(part)}};
    given.values = column_in(scope, columns, GW_COLUMN_VALUES, rows, NULL);
    given.state = column_in(scope, columns, GW_COLUMN_STATE, rows, &given.state_width);
    given.stamps = column_in(scope, columns, GW_COLUMN_STAMPS,
                             (gw_layout){GW_I32, GW_DEVICE_CPU, 2, {count, 1}}, NULL);
    const int64_t *cursors = column_in(scope, columns, GW_COLUMN_CURSORS,
                                       (gw_layout){GW_I64, GW_DEVICE_CPU, 1, {2}}, NULL);
    visit.given = &given;
    shard = shard || !count ? shard : visit.stops[0].shard;
    if (!shard || !preserve_for(scope, self, &visit))
        return;
    report(scope, self, gw_visit_run(&visit), "a new row");
    if (cursors) {
        gw_tenants *tenants = given.are_candidates ? &shard->candidates : &shard->admitted;
        pthread_mutex_lock(&shard->lock);
        tenants->hand = (uint32_t)cursors[0];
        tenants->broom = (uint32_t)cursors[1];
        pthread_mutex_unlock(&shard->lock);
    }
}

static void assign(gw_scope *scope, gw_part *part, gw_args args)
{
    assign_in(scope, (table *)part, NULL, args);
}

void gw_table_replace_shard(gw_scope *scope, gw_part *part, int64_t index, gw_value *piece)
{
    table *self = (table *)part;
    if (!gw_is_table(part->terms) || (size_t)index >= self->shard_count)
        gw_fail(scope, GW_ERR_INVALID, "%s has no such shard", part->title);
    for (size_t set = 0; set < GW_COUNT_OF(gw_column_names) && gw_ok(scope); set++) {
        gw_shard *shard = &self->shards[index];
        gw_rows *rows = set ? &shard->candidates.rows : &shard->admitted.rows;
        pthread_mutex_lock(&shard->lock);
        while (rows->count)
            gw_rows_remove(rows, &self->arena, rows->count - 1);
        pthread_mutex_unlock(&shard->lock);
        gw_row given = {.scope = scope};
        gw_row_add(&given, gw_bool(scope, set));
        for (size_t i = 0; i < GW_COLUMNS; i++) {
            gw_value *column = gw_get_if_there(piece, gw_column_names[set][i]);
            gw_row_add(&given, column ? column : gw_nil(scope));
        }
        if (gw_get_if_there(piece, gw_column_names[set][GW_COLUMN_KEYS]))
            assign_in(scope, self, shard, gw_row_args(&given));
    }
}

static gw_value *capture(gw_scope *scope, gw_part *part, size_t index)
{
    gw_shard *shard = &((table *)part)->shards[index];
    pthread_mutex_lock(&shard->lock);
    gw_value *piece = gw_shard_capture(scope, shard, part->terms);
    pthread_mutex_unlock(&shard->lock);
    return piece;
}

static size_t weigh(gw_part *part, size_t index)
{
    gw_shard *shard = &((table *)part)->shards[index];
    pthread_mutex_lock(&shard->lock);
    size_t size = gw_shard_weigh(shard);
    pthread_mutex_unlock(&shard->lock);
    return size;
}

gw_value *gw_table_keys(gw_scope *scope, gw_part *part, size_t shard)
{
    const gw_terms *terms = part->terms;
    if (!gw_is_table(terms) || shard >= (size_t)terms->shards ||
        shard % terms->servers.count != part->number)
        return gw_fail(scope, GW_ERR_INVALID, "%s has no shard %zu here", part->title, shard);
    gw_shard *own = &((table *)part)->shards[shard / terms->servers.count];
    pthread_mutex_lock(&own->lock);
    gw_value *keys = gw_rows_keys(scope, &own->admitted.rows);
    pthread_mutex_unlock(&own->lock);
    return keys;
}

static void clear(gw_part *part)
{
    table *self = (table *)part;
    for (size_t i = 0; i < self->shard_count; i++)
        gw_shard_clear(&self->shards[i]);
    gw_arena_clear(&self->arena);
}

gw_part *gw_table_part_create(gw_scope *scope, gw_terms *terms, size_t number, int64_t steps,
                              gw_quota *quota)
{
    static const gw_part_type type = {fit_state, check,   average, apply,   look_up,
                                      assign,    capture, weigh,   measure, clear};
    size_t count = ((size_t)terms->shards - number - 1) / terms->servers.count + 1;
    table *self =
        gw_part_create(scope, &type, sizeof *self + count * sizeof(gw_shard), terms, number);
    if (!self)
        return NULL;
    self->arena.quota = quota;
    self->steps = steps;
    self->part.pieces = count;
    for (; self->shard_count < count; self->shard_count++)
        gw_shard_init(&self->shards[self->shard_count], terms);
    return &self->part;
}
