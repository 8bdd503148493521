#include "tests/support/checkpoints.h"

#include "base/value.h"

enum { WIDTH = 4, KEYS = 60, BATCH = 12, CROWD = 3000, CROWD_BATCH = 200, CROWD_WIDTH = 256 };

static gw_value *dropping(gw_scope *scope, gw_value *weights, gw_args inputs, void *unused)
{
    (void)unused;
    gw_value *scaled = gw_mul(scope, gw_arg(scope, inputs, 0), gw_get(scope, weights, "w"));
    gw_value *shifted = gw_add(scope, scaled, FLOATS(scope, GW_SHAPE(WIDTH), 1, 2, 3, 4));
    return gw_dropout(scope, gw_generator_create(scope, 0), shifted, 0.25);
}

zoo open_zoo(gw_scope *scope, gw_value *members, bool is_large)
{
    gw_consistency mode = members ? GW_SYNCHRONOUS : GW_ASYNCHRONOUS;
    gw_optimizer *adam =
        gw_optimizer_create(scope, &GW_ADAM(.amsgrad = true, .warmup_steps = 10,
                                            .schedule = GW_SCHEDULE_COSINE, .total_steps = 200));
    zoo self = {.all = adam};
    gw_parameter_options dense =
        GW_PARAMETER_OPTIONS(.consistency = mode, .members = members, .optimizer = adam);
    dense.init = noise(scope, 1, GW_F32, GW_SHAPE(is_large ? 70000 : 3, WIDTH));
    self.wide = gw_parameter(scope, "../wide", &dense);
    dense.init = noise(scope, 2, GW_F64, GW_SCALAR_SHAPE);
    dense.optimizer = gw_optimizer_group(scope, adam, &GW_SGD(.momentum = 0.9, .dampening = 0.5));
    dense.server =
        gw_peer_at(scope, GW_ROLE_SERVER, gw_node_count(scope->node, GW_ROLE_SERVER) - 1)->name;
    self.pinned = gw_parameter(scope, "/pinned", &dense);
    self.frozen =
        gw_parameter(scope, "__metadata__/0", &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 1, 2)));

    gw_table_options table = GW_TABLE_OPTIONS(.width = WIDTH, .spread = 1, .seed = UINT64_MAX,
                                              .consistency = mode, .members = members);
    table.optimizer = gw_optimizer_group(scope, adam, &GW_SPARSE_ADAM());
    table.admit_after = 7;
    table.max_age = 12;
    self.ids = gw_table(scope, "ids", &table);
    table.optimizer = gw_optimizer_group(scope, adam, &GW_ROW_ADAGRAD());
    table.admit_after = table.max_age = 0;
    table.string_keys = true;
    table.wire = GW_BF16;
    self.words = gw_table(scope, "wörter", &table);
    if (is_large && !members)
        self.crowded =
            gw_table(scope, "crowded",
                     &GW_TABLE_OPTIONS(.width = CROWD_WIDTH, .max_bytes = 1 << 20,
                                       .optimizer = gw_optimizer_group(scope, adam, &GW_SGD())));

    gw_value *weights =
        gw_map(scope, GW_ARGS(gw_string(scope, "w"), noise(scope, 3, GW_F32, GW_SHAPE(WIDTH))));
    self.module = gw_module(
        scope, "head",
        &GW_MODULE_OPTIONS(.description = gw_describe(scope, dropping, weights, 1, NULL),
                           .optimizer = adam, .seed = 5, .consistency = mode, .members = members));
    if (members) /* the order in which members get its random draws is not fixed */
        gw_set_training(scope, self.module, false);
    return self;
}

static gw_value *spelt(gw_scope *scope, gw_value *ids)
{
    gw_row texts = {.scope = scope};
    const int64_t *id = gw_tensor_data(scope, ids, GW_I64);
    for (int64_t i = 0; i < gw_size(scope, ids, 0); i++)
        gw_row_add(&texts,
                   gw_string(scope, gw_scope_print(scope, "%.*s", (int)id[i] % 8, "ABCDEFGH")));
    return gw_list(scope, gw_row_args(&texts));
}

/* Members keep to keys of their own, since the order of their lookups decides who admits a key. */
void train_zoo(gw_scope *scope, const zoo *self, int64_t first, int64_t end, int64_t rank)
{
    for (int64_t i = first; i < end; i++) {
        gw_scope *step = begin_recording(scope);
        gw_generator *random = gw_generator_create(step, (uint64_t)(2 * i + rank));
        gw_value *ids =
            gw_randint(step, random, GW_SHAPE(BATCH), rank * KEYS / 2, (rank + 1) * KEYS / 2);
        gw_value *rows = gw_add(step, gw_lookup(step, self->ids, ids, NULL),
                                gw_lookup(step, self->words, spelt(step, ids), NULL));
        gw_value *hidden =
            gw_mean_along(step, gw_forward(step, self->module, GW_ARGS(rows)), 0, false);
        gw_value *loss =
            gw_sum(step, gw_sin(step, gw_mul(step, gw_fetch(step, self->wide), hidden)));
        gw_backward(step, gw_mul(step, gw_cast(step, loss, GW_F64),
                                 gw_sin(step, gw_fetch(step, self->pinned))));
        if (self->crowded)
            push_rows(step, self->crowded,
                      gw_randint(step, random, GW_SHAPE(CROWD_BATCH), 0, CROWD), CROWD_WIDTH, 1);
        gw_optimizer_step(step, self->all);
        gw_scope_return(step, scope, NULL);
    }
}

gw_value *measure_zoo(gw_scope *scope, const zoo *self)
{
    gw_value *ids = ids_from(scope, 0, KEYS);
    gw_value *parts[] = {
        gw_fetch(scope, self->wide),
        gw_fetch(scope, self->pinned),
        gw_fetch(scope, self->frozen),
        peek(scope, self->ids, ids),
        peek(scope, self->words, spelt(scope, ids)),
        gw_forward(scope, self->module, GW_ARGS(gw_ones(scope, GW_F32, GW_SHAPE(8, WIDTH)))),
        self->crowded
            ? gw_select(scope, peek(scope, self->crowded, ids_from(scope, 0, CROWD)), 1, 0)
            : VECTOR(scope, 0),
        VECTOR(scope, gw_optimizer_get(scope, self->all, "steps"),
               gw_optimizer_get(scope, self->all, "scheduled_learning_rate")),
    };
    for (size_t i = 0; i < GW_COUNT_OF(parts); i++)
        parts[i] = gw_view(scope, gw_cast(scope, parts[i], GW_F64), GW_SHAPE(-1));
    return gw_keep(gw_cat(scope, 0, (gw_args){GW_COUNT_OF(parts), parts}));
}
