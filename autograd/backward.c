#include "autograd/backward.h"

#include "autograd/apply.h"
#include "autograd/gradients.h"
#include "autograd/holders.h"
#include "autograd/pass.h"
#include "autograd/recording.h"
#include "base/options.h"
#include "proto/rpc/request.h"

#include <gradwire/autograd.h>

/* What one thread does for a pass, from one letter (or from the loss) until all is answered. */
typedef struct errand {
    gw_scope *scope;
    gw_context *context; /* NULL if this node has nothing of it */
    gw_id context_id, pass_id;
    bool retains_graph;
    uint32_t caller; /* 0 where the pass starts */
    gw_outbox out;
    gw_row holders; /* names of named leaves and the nodes that hold their gradients, in turn */
    gw_row reached, written_off; /* ids of the nodes that took a letter, and of the dead */
    GW_ARRAY(gw_future *) calls;
} errand;

/* With the context's backward lock held. */
static gw_pass *find_or_begin(errand *work, gw_args roots, gw_args seeds)
{
    gw_scope *scope = work->scope;
    gw_context *context = work->context;
    gw_pass *pass = gw_dict_get(&context->passes, GW_KEY_OF(work->pass_id));
    gw_entry **entries = pass ? NULL : gw_scope_allocate(scope, roots.count, sizeof(gw_entry *));
    if (!entries)
        return pass;
    pthread_mutex_lock(&context->lock);
    for (size_t i = 0; i < roots.count; i++) {
        if (!(entries[i] = gw_tape_track(scope, &context->tape, (gw_tensor *)roots.items[i])))
            gw_fail(scope, GW_ERR_INVALID,
                    "%s depends on no leaf or parameter of this scope's context",
                    GW_SHOW(LAYOUT(roots.items[i])));
    }
    if (gw_ok(scope))
        pass = gw_pass_begin(&context->tape, entries, roots.count, work->retains_graph, &work->out);
    pthread_mutex_unlock(&context->lock);
    for (size_t i = 0; pass && i < roots.count; i++)
        gw_pass_seed(pass, entries[i], seeds.items[i], &work->out);
    if (gw_ok(scope) && gw_dict_put(&context->passes, GW_KEY_OF(work->pass_id), pass))
        return pass;
    gw_pass_destroy(pass);
    return gw_scope_no_memory(scope);
}

static void end_arrows(gw_scope *scope, gw_args answers)
{
    for (size_t i = GW_ANSWER_FIELDS - 1; i < answers.count; i += GW_ANSWER_FIELDS) {
        uint64_t arrow = (uint64_t)gw_int_arg(scope, answers, i, 0, INT64_MAX);
        int64_t began = arrow ? gw_span_begin(scope->spans) : 0;
        gw_arrow_end(scope->spans, GW_SPAN_GRADIENT, arrow);
        gw_span_end(scope->spans, began, GW_SPAN_GRADIENT, "gradient received");
    }
}

static gw_value *seal_answers(gw_scope *scope, gw_letter *letter)
{
    for (size_t i = 0; i < letter->answers.count && gw_ok(scope); i += GW_ANSWER_FIELDS) {
        gw_value **fields = &letter->answers.items[i];
        int64_t began = fields[1]->kind != GW_NIL ? gw_span_begin(scope->spans) : 0;
        if (began)
            fields[2] = gw_int(scope, (int64_t)gw_arrow_start(scope->spans, GW_SPAN_GRADIENT, 0));
        gw_span_end(scope->spans, began, GW_SPAN_GRADIENT, "gradient sent");
    }
    return gw_list(scope, gw_row_args(&letter->answers));
}

static void read_letter(errand *work, uint32_t from, gw_args awaited, gw_args answers)
{
    gw_context *context = work->context;
    end_arrows(work->scope, answers);
    if (!context) {
        gw_pass_hear(NULL, from, awaited, answers, &work->out);
        return;
    }
    if (!gw_context_lock_backward(work->scope, context))
        return;
    gw_pass *pass = find_or_begin(work, GW_NO_ARGS, GW_NO_ARGS);
    if (pass) {
        gw_pass_hear(pass, from, awaited, answers, &work->out);
        gw_pass_run(pass, &work->out);
    }
    gw_context_unlock_backward(context);
}

static gw_value *id_as_list(gw_scope *scope, gw_id id)
{
    return gw_list(scope,
                   GW_ARGS(gw_int(scope, (int64_t)id.node), gw_int(scope, (int64_t)id.number)));
}

static bool carries_gradient(const gw_letter *letter)
{
    for (size_t i = 1; i < letter->answers.count; i += GW_ANSWER_FIELDS) {
        if (gw_kind_of(letter->answers.items[i]) != GW_NIL)
            return true;
    }
    return false;
}

/* Answers for a dead node, so that a step that retried its call elsewhere can still finish. */
static void write_off(errand *work, const gw_letter *letter)
{
    gw_scope *scope = work->scope;
    gw_row answers = {.scope = scope};
    for (size_t i = 0; i < letter->awaited.count; i++)
        gw_row_extend(&answers, GW_ARGS(letter->awaited.items[i], gw_nil(scope), gw_int(scope, 0)));
    gw_row_add(&work->written_off, gw_int(scope, letter->peer));
    read_letter(work, letter->peer, GW_NO_ARGS, gw_row_args(&answers));
}

static void post(errand *work, gw_letter *letter)
{
    gw_scope *scope = work->scope;
    gw_future *call =
        gw_call_start(scope, letter->peer, "gw.backward",
                      GW_ARGS(id_as_list(scope, work->context_id), id_as_list(scope, work->pass_id),
                              gw_list(scope, gw_row_args(&letter->awaited)),
                              seal_answers(scope, letter), gw_bool(scope, work->retains_graph)),
                      GW_WITHOUT_CONTEXT);
    if (!call || !GW_PUSH(work->calls, call))
        gw_scope_no_memory(scope);
}

/* Sends all but the letter to the caller. */
static void send_letters(errand *work)
{
    for (size_t i = 0; i < work->out.letters.count && gw_ok(work->scope);) {
        gw_letter letter = work->out.letters.items[i];
        if (letter.peer == work->caller) {
            i++;
            continue;
        }
        GW_REMOVE_AT(work->out.letters, i);
        if (!carries_gradient(&letter) && gw_node_is_gone(work->scope->node, letter.peer))
            write_off(work, &letter);
        else
            post(work, &letter);
    }
}

/* Nobody waits here for a gradient, only for the replies to its own letters, so no cycle of nodes
 * can wait on itself. */
static void see_through(errand *work)
{
    gw_scope *scope = work->scope;
    send_letters(work);
    for (size_t i = 0; i < work->calls.count && gw_ok(scope); i++) {
        gw_future *call = work->calls.items[i];
        gw_args reply = gw_items(scope, gw_wait(scope, call));
        gw_row_extend(&work->holders, gw_list_arg(scope, reply, 2));
        gw_row_extend(&work->reached, gw_list_arg(scope, reply, 3));
        gw_row_extend(&work->written_off, gw_list_arg(scope, reply, 4));
        gw_row_add(&work->reached, gw_int(scope, call->to));
        read_letter(work, call->to, gw_list_arg(scope, reply, 0), gw_list_arg(scope, reply, 1));
        send_letters(work);
    }
    for (size_t i = 0; i < work->out.named.count; i++) {
        gw_row_add(&work->holders, work->out.named.items[i]);
        gw_row_add(&work->holders, gw_int(scope, scope->node->id));
    }
    GW_CLEAR(work->calls);
}

static errand begin_errand(gw_scope *scope)
{
    gw_row empty = {.scope = scope};
    return (errand){.scope = scope,
                    .out = {.scope = scope, .named = empty},
                    .holders = empty,
                    .reached = empty,
                    .written_off = empty};
}

static gw_value *serve_backward(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    errand work = begin_errand(scope);
    work.caller = gw_request_of(scope)->from;
    work.context_id = gw_id_from(scope, gw_list_arg(scope, args, 0));
    work.pass_id = gw_id_from(scope, gw_list_arg(scope, args, 1));
    work.retains_graph = args.count > 4 && gw_as_bool(scope, args.items[4]);
    work.context = gw_context_find(scope, work.context_id);
    read_letter(&work, work.caller, gw_list_arg(scope, args, 2), gw_list_arg(scope, args, 3));
    see_through(&work);
    gw_letter back = work.out.letters.count ? work.out.letters.items[0] : (gw_letter){0};
    GW_CLEAR(work.out.letters);
    return gw_list(scope,
                   GW_ARGS(gw_list(scope, gw_row_args(&back.awaited)), seal_answers(scope, &back),
                           gw_list(scope, gw_row_args(&work.holders)),
                           gw_list(scope, gw_row_args(&work.reached)),
                           gw_list(scope, gw_row_args(&work.written_off))));
}

/* One that died partway may have taken a gradient with it. */
static void check_the_dead_took_no_part(const errand *work)
{
    gw_scope *scope = work->scope;
    for (size_t i = 0; i < work->written_off.count; i++) {
        int64_t dead = gw_as_int(scope, work->written_off.items[i]);
        for (size_t k = 0; k < work->reached.count && gw_ok(scope); k++) {
            if (gw_as_int(scope, work->reached.items[k]) == dead)
                gw_fail(scope, GW_ERR_PEER_LOST, "%s died during the pass",
                        gw_node_name_of(scope->node, (uint32_t)dead));
        }
    }
}

static void start_pass(gw_scope *scope, gw_args roots, gw_args seeds, bool retains_graph)
{
    gw_context *context = scope->context;
    errand work = begin_errand(scope);
    work.context = context;
    work.context_id = context->id;
    work.pass_id = (gw_id){scope->node ? scope->node->id : 0, gw_context_next_number()};
    work.retains_graph = retains_graph;
    if (!gw_context_lock_backward(scope, context))
        return;
    gw_pass *pass = find_or_begin(&work, roots, seeds);
    if (pass)
        gw_pass_run(pass, &work.out);
    gw_context_unlock_backward(context);
    see_through(&work);
    GW_CLEAR(work.out.letters);
    check_the_dead_took_no_part(&work);
    gw_note_holders(scope, gw_row_args(&work.holders));

    if (!gw_context_lock_backward(scope, context))
        return;
    if (!gw_pass_is_finished(pass))
        gw_fail(scope, GW_ERR_PROTOCOL, "the pass ended with gradients still owed to this node");
    gw_context_unlock_backward(context);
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
    gw_row seeds = {.scope = scope};
    for (size_t i = 0; i < roots.count && gw_ok(scope); i++)
        gw_row_add(&seeds, seed_for(scope, roots.items[i], given.count ? &given.items[i] : NULL));
    if (gw_ok(scope))
        start_pass(scope, gw_all_up_to_date(scope, roots), gw_row_args(&seeds),
                   options->retain_graph);
}

void gw_backward_from(gw_scope *scope, gw_args roots, const gw_backward_options *options)
{
    if (!gw_ok(scope))
        return;
    gw_scope pass;
    gw_scope_init_child(&pass, scope);
    gw_context_resume(&pass);
    int64_t began = gw_span_begin(scope->spans);
    gw_backward_options given = GW_BACKWARD_OPTIONS();
    if (gw_context_of(&pass) &&
        gw_options_read(&given, options, "GW_BACKWARD_OPTIONS", &pass.error))
        go_back_from(&pass, roots, &given);
    gw_span_end(scope->spans, began, GW_SPAN_BACKWARD, "backward");
    gw_error_locate(&pass.error, "backward");
    gw_scope_leave_child(&pass, scope, NULL);
}

void gw_backward(gw_scope *scope, gw_value *loss)
{
    gw_backward_from(scope, GW_ARGS(loss), NULL);
}

bool gw_backward_attach(gw_node *node, gw_error *error)
{
    return gw_offer(node, "gw.backward", serve_backward, NULL, GW_RUN_ON_POOL, error);
}
