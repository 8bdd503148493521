#include "autograd/backward.h"

#include "autograd/apply.h"
#include "autograd/errand.h"
#include "autograd/gradients.h"
#include "autograd/holders.h"
#include "autograd/recording.h"
#include "base/options.h"
#include "proto/rpc/request.h"

#include <gradwire/autograd.h>
#include <gradwire/reference.h>

static void count(gw_node *node, void *running, gw_row *counters)
{
    (void)node;
    gw_add_counter(counters, "backward_passes", *(atomic_size_t *)running);
}

static const gw_service backward_service = {.size = sizeof(atomic_size_t), .count = count};

static void count_running(gw_node *node, size_t change)
{
    if (node)
        *(atomic_size_t *)gw_node_service(node, &backward_service) += change;
}

static bool is_gone(const gw_errand *errand, uint32_t peer)
{
    return gw_node_is_gone(errand->scope->node, peer);
}

/* Replies are taken as they come, so a slow node holds up neither the others nor a failure. */
static void see_through(gw_errand *errand)
{
    gw_scope *scope = errand->scope;
    GW_ARRAY(gw_future *) calls = {0};
    while (gw_ok(scope)) {
        uint32_t to;
        for (gw_value *letter; (letter = gw_errand_next_call(errand, &to));) {
            gw_future *call =
                gw_call_start(scope, to, GW_BACKWARD, gw_items(scope, letter), GW_WITHOUT_CONTEXT);
            if (!call || !GW_PUSH(calls, call))
                gw_scope_no_memory(scope);
        }
        if (!calls.count)
            break;
        size_t first =
            calls.count > 1 ? gw_wait_any(scope, (gw_futures){calls.count, calls.items}) : 0;
        gw_errand_hear_reply(errand, calls.items[first]->to, gw_wait(scope, calls.items[first]));
        GW_REMOVE_AT(calls, first);
    }
    GW_CLEAR(calls);
}

static gw_value *serve_backward(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_errand errand = gw_errand_for(scope, scope->node->id, is_gone);
    errand.out.is_unwanted = gw_cancelled;
    gw_errand_read_heading(&errand, gw_request_of(scope)->from, args);
    errand.context = gw_context_find(scope, errand.context_id);
    count_running(scope->node, 1);
    gw_errand_take(&errand, args);
    see_through(&errand);
    count_running(scope->node, (size_t)-1);
    return gw_errand_reply(&errand);
}

static void start_pass(gw_scope *scope, gw_args roots, gw_args seeds, bool retains_graph)
{
    gw_errand errand = gw_errand_for(scope, scope->node ? scope->node->id : 0, is_gone);
    errand.context = scope->context;
    errand.context_id = errand.context->id;
    errand.pass_id = (gw_id){errand.self, gw_context_next_number()};
    errand.retains_graph = retains_graph;
    count_running(scope->node, 1);
    gw_errand_start(&errand, roots, seeds);
    see_through(&errand);
    count_running(scope->node, (size_t)-1);
    uint32_t dead = gw_errand_conclude(&errand);
    if (dead)
        gw_fail(scope, GW_ERR_PEER_LOST, "%s died during the pass",
                gw_node_name_of(scope->node, dead));
    gw_note_holders(scope, gw_row_args(&errand.holders));
}

/* `given` is NULL for a loss. */
static gw_value *seed_for(gw_scope *scope, gw_value *root, gw_value *const *given)
{
    const gw_tensor *tensor = gw_as_tensor(scope, root);
    if (!tensor)
        return NULL;
    if (!gw_dtype_is_float(tensor->layout.dtype))
        return gw_fail(scope, GW_ERR_INVALID, "the loss must be floating point, not %s",
                       GW_SHOW(&tensor->layout));
    if (given)
        return gw_gradient_fits(scope, *given, &tensor->layout) ? gw_gradient_copy(scope, *given)
                                                                : NULL;
    if (tensor->count != 1)
        return gw_fail(scope, GW_ERR_INVALID, "the loss must be one number, not %s",
                       GW_SHOW(&tensor->layout));
    gw_tensor *one = gw_tensor_create(scope, &tensor->layout);
    return one && gw_copy_into(scope, one, gw_int(scope, 1)) ? &one->value : NULL;
}

static void go_back_from(gw_scope *scope, gw_args roots, const gw_backward_options *options)
{
    gw_args given = options->gradients;
    if (!roots.count || !roots.items)
        gw_fail(scope, GW_ERR_INVALID, "there are no roots");
    if (given.count && (given.count != roots.count || !given.items))
        gw_fail(scope, GW_ERR_INVALID, "there are %zu roots, but %zu gradients", roots.count,
                given.items ? given.count : 0);
    gw_row here = {.scope = scope};
    gw_row seeds = {.scope = scope};
    for (size_t i = 0; i < roots.count && gw_ok(scope); i++) {
        gw_value *root = roots.items[i];
        root = gw_kind_of(root) == GW_REFERENCE ? gw_fetch(scope, root) : root;
        gw_row_add(&here, root);
        gw_row_add(&seeds, seed_for(scope, root, given.count ? &given.items[i] : NULL));
    }
    if (gw_ok(scope))
        start_pass(scope, gw_all_up_to_date(scope, gw_row_args(&here)), gw_row_args(&seeds),
                   options->retain_graph);
}

void gw_backward_from(gw_scope *scope, gw_args roots, const gw_backward_options *options)
{
    if (!gw_ok(scope))
        return;
    gw_scope pass;
    gw_scope_init_child(&pass, scope);
    gw_context_resume(&pass);
    gw_span span;
    gw_span_begin(scope, &span, GW_SPAN_PASS);
    gw_backward_options given = GW_BACKWARD_OPTIONS();
    if (gw_context_of(&pass) &&
        gw_options_read(&given, options, "GW_BACKWARD_OPTIONS", &pass.error))
        go_back_from(&pass, roots, &given);
    gw_span_end(&pass, &span, "backward");
    gw_error_locate(&pass.error, "backward");
    gw_scope_leave_child(&pass, scope, NULL);
}

void gw_backward(gw_scope *scope, gw_value *loss)
{
    gw_backward_from(scope, GW_ARGS(loss), NULL);
}

bool gw_backward_attach(gw_node *node, gw_error *error)
{
    return gw_node_attach(node, &backward_service, error) &&
           gw_offer(node, GW_BACKWARD, serve_backward, NULL, GW_RUN_ON_POOL, error);
}
