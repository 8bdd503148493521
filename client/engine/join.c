/* Makes the engines of a group's ranks alike. */
#include "client/collective/breaks.h"
#include "client/collective/ranks.h"
#include "client/engine/buckets.h"
#include "io/formats/json.h"
#include "kernels/sparse.h"

#include <gradwire/views.h>
#include <libdeflate.h>

static void add_number(gw_row *lines, const char *name, double number)
{
    gw_scope *scope = lines->scope;
    gw_row_add(lines, gw_string(scope, gw_scope_print(scope, "%s = %.17g", name, number)));
}

#define ADD_OPTION(field) add_number(&lines, #field, (double)options->field)

/* All that the ranks must have in common, as a list of lines for people. */
static gw_value *describe(gw_scope *scope, const gw_engine *engine)
{
    const gw_engine_options *options = &engine->options;
    gw_row lines = {.scope = scope};
    ADD_OPTION(accumulation_steps), ADD_OPTION(bucket_elements), ADD_OPTION(reduce_in_f32);
    ADD_OPTION(average), ADD_OPTION(prescale), ADD_OPTION(predivide), ADD_OPTION(max_norm);
    ADD_OPTION(loss_scale), ADD_OPTION(initial_loss_scale), ADD_OPTION(min_loss_scale);
    ADD_OPTION(loss_scale_window), ADD_OPTION(hysteresis), ADD_OPTION(consecutive_hysteresis);
    ADD_OPTION(layer_drop_theta), ADD_OPTION(layer_drop_gamma);
    gw_row_add(&lines, gw_string(scope, options->bucket_hook ? "a bucket_hook" : "no bucket_hook"));
    gw_row_add(&lines, gw_string(scope, options->norm_hook ? "a norm_hook" : "no norm_hook"));
    GW_EACH_OF (const gw_weight, weight, engine->weights) {
        const char *line =
            gw_scope_print(scope, "'%s', %s%s with %s", gw_weight_name(weight),
                           weight->is_sparse ? "sparse " : "", GW_SHOW(&weight->leaf->layout),
                           gw_algorithm_name(weight->optimizer.settings.algorithm));
        gw_row_add(&lines, gw_string(scope, line));
    }
    GW_EACH_OF (const gw_served, served, engine->served) {
        const char *name = gw_as_string(scope, served->name);
        gw_row_add(&lines, gw_string(scope, gw_scope_print(scope, "'%s', a parameter", name)));
    }
    gw_row_add(&lines, gw_string(scope, "no more weights"));
    return gw_list(scope, gw_row_args(&lines));
}

static void check_weights(gw_scope *scope, const gw_engine *engine)
{
    if (!engine->weights.count)
        gw_fail(scope, GW_ERR_INVALID, "it has no tensors: see gw_engine_add");
    gw_args sparse = gw_items(scope, engine->options.sparse);
    for (size_t i = 0; i < sparse.count; i++) {
        const char *name = gw_string_arg(scope, sparse, i);
        if (!gw_if_tensor(gw_get_if_there(engine->by_name, name)))
            gw_fail(scope, GW_ERR_INVALID, ".sparse has '%s', which is none of its tensors", name);
    }
}

/* Gives every rank the root's plain value. The others' is not read. */
static gw_value *broadcast_plain(gw_scope *scope, gw_group *group, gw_value *value, size_t root)
{
    const char *own = group->rank == root ? gw_json_write(scope, value, false) : "";
    gw_value *text = gw_tensor_from(scope, GW_U8, GW_SHAPE(own ? (int64_t)strlen(own) : 0), own);
    text = gw_arg(scope, gw_items(scope, gw_group_all_gather(scope, group, text)), root);
    const gw_tensor *came = gw_as_readable(scope, text);
    return came ? gw_json_read(scope, gw_elements(came), came->count) : NULL;
}

static void explain_difference(gw_scope *scope, gw_group *group, gw_value *own, size_t other)
{
    gw_args ours = gw_items(scope, broadcast_plain(scope, group, own, 0));
    gw_args theirs = gw_items(scope, broadcast_plain(scope, group, own, other));
    for (size_t i = 0; gw_ok(scope); i++) {
        const char *a = gw_string_arg(scope, ours, i);
        const char *b = gw_string_arg(scope, theirs, i);
        if (strcmp(a, b) != 0)
            gw_fail(scope, GW_ERR_INVALID, "the engines differ: %s has %s where %s has %s",
                    GW_SHOW_RANK(group, 0), a, GW_SHOW_RANK(group, other), b);
    }
}

enum { DESCRIPTION, SENIORITY, FIELDS };

static int64_t field_of(gw_scope *scope, gw_args cards, size_t rank, int64_t field)
{
    return gw_as_int(scope, gw_select(scope, gw_arg(scope, cards, rank), 0, field));
}

/* The rank whose state all are to take. */
static size_t choose_source(gw_scope *scope, const gw_engine *engine, gw_group *group)
{
    gw_value *description = describe(scope, engine);
    const char *text = gw_json_write(scope, description, false);
    int64_t card[FIELDS] = {
        [DESCRIPTION] = text ? libdeflate_crc32(0, text, strlen(text)) : 0,
        [SENIORITY] = engine->is_half_updated ? -1 : engine->steps,
    };
    card[SENIORITY] = engine->is_freshly_loaded ? INT64_MAX : card[SENIORITY];
    gw_value *own = gw_tensor_from(scope, GW_I64, GW_SHAPE(FIELDS), card);
    gw_args cards = gw_items(scope, gw_group_all_gather(scope, group, own));
    size_t source = 0;
    for (size_t rank = 1; rank < cards.count && gw_ok(scope); rank++) {
        if (field_of(scope, cards, rank, DESCRIPTION) != field_of(scope, cards, 0, DESCRIPTION))
            explain_difference(scope, group, description, rank);
        if (field_of(scope, cards, rank, SENIORITY) > field_of(scope, cards, source, SENIORITY))
            source = rank;
    }
    return source;
}

static gw_value *outline(gw_scope *scope, gw_value *tensor, void *unused)
{
    (void)unused;
    return gw_list(scope, GW_ARGS(gw_int(scope, gw_dtype_of(scope, tensor)),
                                  gw_shape_to_list(scope, gw_shape_of(scope, tensor))));
}

static gw_value *tensor_for(gw_scope *scope, gw_args outlined, gw_device device)
{
    gw_layout layout = {.dtype = (gw_dtype)gw_int_arg(scope, outlined, 0, 0, GW_DTYPE_COUNT - 1),
                        .device = device};
    gw_layout_read_shape(scope, &layout, gw_list_arg(scope, outlined, 1));
    return (gw_value *)gw_tensor_create(scope, &layout);
}

static void share_state(gw_scope *scope, gw_engine *engine, gw_group *group, size_t source)
{
    gw_value *own = group->rank == source ? gw_engine_state(scope, engine) : gw_nil(scope);
    gw_args outlines = gw_items(
        scope, broadcast_plain(scope, group, gw_map_tensors(scope, own, outline, NULL), source));
    gw_row state = {.scope = scope};
    for (size_t i = 0; i < outlines.count && gw_ok(scope); i += 2) {
        gw_device device = engine->weights.items[0].leaf->layout.device;
        gw_value *tensor =
            group->rank == source
                ? gw_moved_if_tensor(scope, gw_arg(scope, gw_items(scope, own), i + 1), device)
                : tensor_for(scope, gw_list_arg(scope, outlines, i + 1), device);
        gw_row_extend(&state, GW_ARGS(outlines.items[i],
                                      gw_group_broadcast(scope, group, tensor, (int)source)));
    }
    if (group->rank != source)
        gw_engine_take_state(scope, engine, gw_map(scope, gw_row_args(&state)));
}

void gw_engine_join(gw_scope *scope, gw_engine *engine, gw_group *group)
{
    if (!gw_engine_check(scope, engine) || !gw_group_check(scope, group))
        return;
    gw_scope joining;
    gw_scope_init_plain(&joining, scope);
    gw_object_retain(group); /* the engine may be its last holder */
    gw_engine_leave_group(engine);
    check_weights(&joining, engine);
    bool has_come = gw_ok(&joining);
    size_t source = choose_source(&joining, engine, group);
    bool all_know = has_come && joining.error.status == GW_ERR_INVALID;
    share_state(&joining, engine, group, source);
    gw_buckets_plan(&joining, engine);
    GW_EACH_OF (const gw_served, served, engine->served)
        gw_join_rounds(&joining, served->handle);
    if (gw_ok(&joining)) {
        engine->group = gw_object_retain(group);
        engine->is_freshly_loaded = engine->is_half_updated = false;
    } else if (!all_know) {
        gw_group_give_up(group, &joining.error);
    }
    gw_object_release(group);
    gw_error_locate(&joining.error, "joining the engine");
    gw_scope_leave_child(&joining, scope, NULL);
}
