#include "autograd/errand.h"

#include "autograd/derivatives.h"

enum { CONTEXT, PASS, AWAITED, ANSWERS, RETAIN };
enum { REPLY_AWAITED, REPLY_ANSWERS, HOLDERS, REACHED, WRITTEN_OFF };

gw_errand gw_errand_for(gw_scope *scope, uint32_t self, gw_gone_test *is_gone)
{
    gw_row empty = {.scope = scope};
    return (gw_errand){.scope = scope,
                       .self = self,
                       .is_gone = is_gone,
                       .out = {.scope = scope, .named = empty},
                       .holders = empty,
                       .reached = empty,
                       .written_off = empty};
}

/* With the context's backward lock held. */
static gw_pass *find_or_begin(gw_errand *errand, gw_args roots, gw_args gradients)
{
    gw_scope *scope = errand->scope;
    gw_context *context = errand->context;
    gw_pass *pass = gw_dict_get(&context->passes, GW_KEY_OF(errand->pass_id));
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
        pass = gw_pass_begin(&context->tape, entries, roots.count, errand->retains_graph,
                             &errand->out);
    pthread_mutex_unlock(&context->lock);
    for (size_t i = 0; pass && i < roots.count; i++)
        gw_pass_seed(pass, entries[i], gradients.items[i], &errand->out);
    if (gw_ok(scope) && gw_dict_put(&context->passes, GW_KEY_OF(errand->pass_id), pass))
        return pass;
    gw_pass_destroy(pass);
    return gw_scope_no_memory(scope);
}

void gw_errand_start(gw_errand *errand, gw_args roots, gw_args gradients)
{
    if (!gw_context_lock_backward(errand->scope, errand->context))
        return;
    if ((errand->pass = find_or_begin(errand, roots, gradients)))
        gw_pass_run(errand->pass, &errand->out);
    gw_context_unlock_backward(errand->context);
}

static void read_letter(gw_errand *errand, uint32_t from, gw_args awaited, gw_args answers)
{
    gw_context *context = errand->context;
    if (!context) {
        gw_pass_hear(NULL, from, awaited, answers, &errand->out);
        return;
    }
    if (!gw_context_lock_backward(errand->scope, context))
        return;
    if ((errand->pass = find_or_begin(errand, GW_NO_ARGS, GW_NO_ARGS))) {
        gw_pass_hear(errand->pass, from, awaited, answers, &errand->out);
        gw_pass_run(errand->pass, &errand->out);
    }
    gw_context_unlock_backward(context);
}

void gw_errand_read_heading(gw_errand *errand, uint32_t caller, gw_args args)
{
    gw_scope *scope = errand->scope;
    errand->caller = caller;
    errand->context_id = gw_id_from(scope, gw_list_arg(scope, args, CONTEXT));
    errand->pass_id = gw_id_from(scope, gw_list_arg(scope, args, PASS));
    errand->retains_graph = args.count > RETAIN && gw_as_bool(scope, args.items[RETAIN]);
}

void gw_errand_take(gw_errand *errand, gw_args args)
{
    gw_scope *scope = errand->scope;
    /* Its share here has closed then, perhaps with a gradient that was on its way. */
    if (gw_ok(scope) && errand->is_gone(errand, (uint32_t)errand->context_id.node))
        gw_fail(scope, GW_ERR_PEER_LOST, "the node that opened the context is gone");
    read_letter(errand, errand->caller, gw_list_arg(scope, args, AWAITED),
                gw_list_arg(scope, args, ANSWERS));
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
static void write_off(gw_errand *errand, const gw_letter *letter)
{
    gw_scope *scope = errand->scope;
    gw_row answers = {.scope = scope};
    for (size_t i = 0; i < letter->awaited.count; i++)
        gw_row_extend(&answers, GW_ARGS(letter->awaited.items[i], gw_nil(scope), gw_int(scope, 0)));
    gw_row_add(&errand->written_off, gw_int(scope, letter->peer));
    read_letter(errand, letter->peer, GW_NO_ARGS, gw_row_args(&answers));
}

/* The letter to the caller is left for the reply. */
gw_value *gw_errand_next_call(gw_errand *errand, uint32_t *to)
{
    gw_scope *scope = errand->scope;
    for (size_t i = 0; i < errand->out.letters.count && gw_ok(scope);) {
        gw_letter letter = errand->out.letters.items[i];
        if (letter.peer == errand->caller) {
            i++;
            continue;
        }
        GW_REMOVE_AT(errand->out.letters, i);
        if (!carries_gradient(&letter) && errand->is_gone(errand, letter.peer)) {
            write_off(errand, &letter);
            continue;
        }
        *to = letter.peer;
        return gw_list(scope, GW_ARGS(id_as_list(scope, errand->context_id),
                                      id_as_list(scope, errand->pass_id),
                                      gw_list(scope, gw_row_args(&letter.awaited)),
                                      gw_list(scope, gw_row_args(&letter.answers)),
                                      gw_bool(scope, errand->retains_graph)));
    }
    return NULL;
}

void gw_errand_hear_reply(gw_errand *errand, uint32_t from, gw_value *reply)
{
    gw_scope *scope = errand->scope;
    gw_args fields = gw_items(scope, reply);
    gw_row_extend(&errand->holders, gw_list_arg(scope, fields, HOLDERS));
    gw_row_extend(&errand->reached, gw_list_arg(scope, fields, REACHED));
    gw_row_extend(&errand->written_off, gw_list_arg(scope, fields, WRITTEN_OFF));
    gw_row_add(&errand->reached, gw_int(scope, from));
    read_letter(errand, from, gw_list_arg(scope, fields, REPLY_AWAITED),
                gw_list_arg(scope, fields, REPLY_ANSWERS));
}

static void finish(gw_errand *errand)
{
    for (size_t i = 0; i < errand->out.named.count; i++)
        gw_row_extend(&errand->holders,
                      GW_ARGS(errand->out.named.items[i], gw_int(errand->scope, errand->self)));
    if (errand->pass && !gw_ok(errand->scope))
        gw_pass_abandon(errand->pass);
    GW_CLEAR(errand->out.letters);
}

gw_value *gw_errand_reply(gw_errand *errand)
{
    gw_scope *scope = errand->scope;
    gw_letter back = errand->out.letters.count ? errand->out.letters.items[0] : (gw_letter){0};
    finish(errand);
    return gw_list(scope, GW_ARGS(gw_list(scope, gw_row_args(&back.awaited)),
                                  gw_list(scope, gw_row_args(&back.answers)),
                                  gw_list(scope, gw_row_args(&errand->holders)),
                                  gw_list(scope, gw_row_args(&errand->reached)),
                                  gw_list(scope, gw_row_args(&errand->written_off))));
}

/* One that died partway may have taken a gradient with it. */
static uint32_t find_dead_participant(const gw_errand *errand)
{
    gw_scope *scope = errand->scope;
    for (size_t i = 0; i < errand->written_off.count; i++) {
        int64_t dead = gw_as_int(scope, errand->written_off.items[i]);
        for (size_t k = 0; k < errand->reached.count && gw_ok(scope); k++) {
            if (gw_as_int(scope, errand->reached.items[k]) == dead)
                return (uint32_t)dead;
        }
    }
    return 0;
}

uint32_t gw_errand_conclude(gw_errand *errand)
{
    gw_scope *scope = errand->scope;
    finish(errand);
    gw_row_add(&errand->reached, gw_int(scope, errand->self));
    uint32_t dead = find_dead_participant(errand);
    if (dead || !gw_context_lock_backward(scope, errand->context))
        return dead;
    if (!gw_pass_is_finished(errand->pass))
        gw_fail(scope, GW_ERR_PROTOCOL, "the pass ended with gradients still owed to this node");
    gw_context_unlock_backward(errand->context);
    return 0;
}
