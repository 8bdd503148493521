#include "server/save/saving.h"

#include "proto/rpc/request.h"
#include "server/save/bundle.h"
#include "server/save/cut.h"
#include "train/messages.h"
#include "train/parts.h"

enum { LEAST_ALLOWANCE = 8 << 20, LARGEST_FILE = 64 << 20 };

static int by_number(const void *a, const void *b)
{
    size_t first = (*(gw_part *const *)a)->number;
    size_t second = (*(gw_part *const *)b)->number;
    return (first > second) - (first < second);
}

static gw_part_list parts_of(gw_scope *scope, gw_registry *registry, gw_value *target,
                             gw_args keepers)
{
    gw_part_list all =
        keepers.count ? gw_registry_find_primary(scope, registry, target) : (gw_part_list){0};
    gw_part_list kept = {.items = all.items};
    for (size_t i = 0; i < all.count; i++) {
        gw_part *part = all.items[i];
        bool is_asked_for = false;
        for (size_t k = 0; k < keepers.count; k++)
            is_asked_for |=
                gw_as_int(scope, keepers.items[k]) == gw_server_of(part->terms, part->number);
        if (is_asked_for)
            kept.items[kept.count++] = part;
    }
    return kept;
}

static gw_cut read_cut(gw_scope *scope, gw_registry *registry, gw_args args)
{
    gw_args asked = gw_list_arg(scope, args, 4);
    gw_cut cut = {.tag = (uint32_t)gw_int_arg(scope, args, 1, 1, UINT32_MAX),
                  .nodes = gw_arg(scope, args, 2),
                  .longest_pause_ms = gw_int_arg(scope, args, 3, 0, INT64_MAX),
                  .subjects = gw_scope_allocate(scope, asked.count, sizeof(gw_subject))};
    for (; cut.count < asked.count && gw_ok(scope); cut.count++) {
        gw_args fields = gw_list_arg(scope, asked, cut.count);
        gw_subject *subject = &cut.subjects[cut.count];
        subject->name = gw_string_arg(scope, fields, 0);
        subject->least_round = gw_int_arg(scope, fields, 2, -1, INT64_MAX);
        subject->is_synchronous = subject->least_round >= 0;
        subject->parts =
            parts_of(scope, registry, asked.items[cut.count], gw_list_arg(scope, fields, 3));
        if (subject->parts.count)
            qsort(subject->parts.items, subject->parts.count, sizeof(gw_part *), by_number);
    }
    return cut;
}

/* Of a quarter more memory, the file that is being written has some, and updates' copies the rest.
 */
static gw_allowance *share_out_memory(gw_scope *scope, const gw_registry *registry,
                                      const gw_cut *cut, gw_bundle *bundle)
{
    size_t quarter = registry->all->quota.used / 4;
    size_t total = quarter > LEAST_ALLOWANCE ? quarter : LEAST_ALLOWANCE;
    size_t largest_shard = 0;
    for (const gw_subject *subject = cut->subjects; subject < cut->subjects + cut->count;
         subject++) {
        gw_part *part = subject->parts.count ? subject->parts.items[0] : NULL;
        for (size_t i = 0; part && gw_is_table(part->terms) && i < part->pieces; i++) {
            size_t size = part->type->weigh(part, i);
            largest_shard = size > largest_shard ? size : largest_shard;
        }
    }
    bundle->file_bytes = gw_smaller(total / 4, LARGEST_FILE);
    gw_allowance *allowance = gw_scope_create(scope, sizeof *allowance, NULL);
    if (allowance) {
        allowance->copies.limit = total - gw_smaller(total, bundle->file_bytes + largest_shard);
        allowance->longest_pause_ms = cut->longest_pause_ms;
    }
    return allowance;
}

/* An asynchronous part's is left for when its turn comes, since it need be of no particular time.
 */
static gw_portrait ***take_portraits(gw_scope *scope, const gw_cut *cut, gw_allowance *allowance)
{
    gw_portrait ***all = gw_scope_allocate(scope, cut->count, sizeof(gw_portrait **));
    for (size_t i = 0; i < cut->count && gw_ok(scope); i++) {
        const gw_subject *subject = &cut->subjects[i];
        all[i] = gw_scope_allocate(scope, subject->parts.count, sizeof(gw_portrait *));
        for (size_t k = 0; subject->is_synchronous && k < subject->parts.count && gw_ok(scope); k++)
            all[i][k] = gw_portrait_take(scope, subject->parts.items[k], allowance);
    }
    return all;
}

static gw_value *settings_of(gw_scope *scope, const gw_portrait *portrait,
                             const gw_optimizer_options *settings)
{
    return portrait->has_optimizer ? gw_hyperparameters_to_map(scope, settings) : gw_nil(scope);
}

static gw_value *write_subject(gw_scope *scope, gw_bundle *bundle, gw_part_list parts,
                               gw_portrait **portraits, gw_allowance *allowance)
{
    gw_row pieces = {.scope = scope};
    const gw_portrait *latest = NULL;
    for (size_t i = 0; i < parts.count && gw_ok(scope); i++) {
        gw_portrait *portrait =
            portraits[i] ? portraits[i] : gw_portrait_take(scope, parts.items[i], allowance);
        for (size_t k = 0; portrait && k < portrait->count; k++)
            gw_row_add(&pieces, gw_bundle_add(scope, bundle, parts.items[i], portrait, k));
        if (portrait && (!latest || portrait->optimizer.steps >= latest->optimizer.steps))
            latest = portrait;
    }
    if (!latest)
        return gw_nil(scope);
    return gw_list(scope, GW_ARGS(gw_int(scope, latest->optimizer.steps),
                                  settings_of(scope, latest, &latest->optimizer.settings),
                                  settings_of(scope, latest, &latest->first_settings),
                                  gw_list(scope, gw_row_args(&pieces))));
}

static gw_value *write_share(gw_scope *scope, gw_registry *registry, gw_args args)
{
    gw_cut cut = read_cut(scope, registry, args);
    gw_bundle bundle = {gw_string_arg(scope, args, 0), cut.tag, .files = {.scope = scope}};
    gw_allowance *allowance = share_out_memory(scope, registry, &cut, &bundle);
    gw_cut_make(scope, &cut);
    gw_portrait ***portraits = take_portraits(scope, &cut, allowance);
    gw_cut_release(scope->node, registry, &cut);
    gw_value **written = gw_scope_allocate(scope, cut.count, sizeof(gw_value *));
    /* First those for which updates may be waiting. */
    for (size_t turn = 0; turn < 2 * cut.count && gw_ok(scope); turn++) {
        size_t i = turn % cut.count;
        if (cut.subjects[i].is_synchronous == (turn < cut.count))
            written[i] =
                write_subject(scope, &bundle, cut.subjects[i].parts, portraits[i], allowance);
    }
    gw_bundle_flush(scope, &bundle);
    GW_CLEAR(bundle.pieces);
    return gw_list(scope, GW_ARGS(gw_list(scope, gw_row_args(&bundle.files)),
                                  gw_list(scope, (gw_args){cut.count, written})));
}

static gw_value *serve_write(gw_scope *scope, gw_args args, void *data)
{
    gw_registry *registry = data;
    /* One whose caller has given up may not have noticed yet. */
    while (atomic_exchange(&registry->all->is_saving, true)) {
        if (!gw_pool_pause(scope, 1))
            return NULL;
    }
    gw_scope saving;
    gw_scope_init_child(&saving, scope);
    gw_value *result = gw_scope_leave_child(&saving, scope, write_share(&saving, registry, args));
    registry->all->is_saving = false;
    return result;
}

bool gw_saving_attach(gw_node *node, gw_registry *registry, gw_error *error)
{
    return gw_offer(node, GW_CHECKPOINT_WRITE, serve_write, registry, GW_RUN_ON_POOL, error);
}
