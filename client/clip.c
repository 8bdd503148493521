#include "client/clip.h"

#include "autograd/leaves.h"
#include "client/gradients.h"
#include "client/optimizer.h"
#include "kernels/backend.h"
#include "proto/rpc/request.h"

#include <gradwire/reference.h>
#include <math.h>

#define SQUARES "gw.gradient.squares"
#define SCALE "gw.gradient.scale"

/* (leaf, ...) */
static gw_value *serve_squares(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_scope summing; /* so that nothing shares the gradients when they are scaled */
    gw_scope_init_child(&summing, scope);
    gw_row all = {.scope = &summing};
    for (size_t i = 0; i < args.count; i++) {
        gw_value *gradient = gw_held_gradient(&summing, args.items[i], false);
        if (gw_kind_of(gradient) == GW_SPARSE) /* repeated rows add up before they are squared */
            gradient = gw_sparse_values(&summing, gw_coalesce(&summing, gradient));
        if (gw_kind_of(gradient) != GW_NIL)
            gw_row_add(&all, gradient);
    }
    const double *sums = gw_sums_of_squares(&summing, gw_row_args(&all));
    double total = 0;
    for (size_t i = 0; sums && i < all.count; i++)
        total += sums[i];
    gw_scope_leave_child(&summing, scope, NULL);
    return gw_float(scope, total);
}

/* (factor, leaf, ...) */
static gw_value *serve_scale(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_value *factor = gw_float(scope, gw_as_float(scope, gw_arg(scope, args, 0)));
    for (size_t i = 1; i < args.count; i++) {
        gw_value *leaf = args.items[i];
        gw_scale_leaf_gradient(scope, leaf->kind == GW_STRING ? leaf : gw_local(scope, leaf),
                               factor);
    }
    return NULL;
}

static gw_args call_holders(gw_scope *scope, const char *function, gw_args first, gw_args leaves,
                            const uint32_t *places)
{
    gw_row results = {.scope = scope};
    gw_batch calls = {.scope = scope, .first = first, .results = &results};
    for (size_t i = 0; places && i < leaves.count; i++) {
        if (places[i])
            gw_batch_add(&calls, places[i], GW_ARGS(leaves.items[i]));
    }
    gw_batch_start(&calls, function, GW_WITH_CONTEXT);
    gw_batch_finish(&calls);
    return gw_row_args(&results);
}

static double clip(gw_scope *scope, gw_args leaves, double max_norm)
{
    const uint32_t *places = gw_locate_gradients(scope, leaves);
    gw_args parts = call_holders(scope, SQUARES, GW_NO_ARGS, leaves, places);
    double total = 0;
    for (size_t i = 0; i < parts.count; i++)
        total += gw_as_float(scope, parts.items[i]);
    double norm = sqrt(total);
    double factor = max_norm / (norm + 1e-6);
    if (max_norm > 0 && isfinite(norm) && factor < 1)
        call_holders(scope, SCALE, GW_ARGS(gw_float(scope, factor)), leaves, places);
    return gw_ok(scope) ? norm : 0;
}

double gw_clip_gradients(gw_scope *scope, gw_optimizer *optimizer, double max_norm)
{
    if (!gw_ok(scope))
        return 0;
    gw_scope clipping;
    gw_scope_init_for_gradients(&clipping, scope);
    if (!(max_norm >= 0))
        gw_fail(&clipping, GW_ERR_INVALID, "max_norm cannot be %g", max_norm);
    gw_span span;
    gw_span_begin(scope, &span, GW_SPAN_OPTIMIZER);
    double norm = clip(&clipping, gw_optimizer_trainees(&clipping, optimizer).leaves, max_norm);
    gw_span_end(&clipping, &span, "clipping");
    gw_error_locate(&clipping.error, "clipping");
    gw_scope_leave_child(&clipping, scope, NULL);
    return norm;
}

bool gw_clip_attach(gw_node *node, gw_error *error)
{
    return gw_offer(node, SQUARES, serve_squares, NULL, GW_RUN_ON_POOL, error) &&
           gw_offer(node, SCALE, serve_scale, NULL, GW_RUN_ON_POOL, error);
}
