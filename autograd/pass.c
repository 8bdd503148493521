#include "autograd/pass.h"

#include "autograd/derivatives.h"

typedef struct task {
    gw_entry *entry;    /* NULL if the pass does not reach it */
    size_t waiting_for; /* contributions, with or without a gradient */
    gw_value *gradient; /* held */
    struct task *next_ready;
} task;

typedef struct edge_key {
    uint64_t peer, edge;
} edge_key;

struct gw_pass {
    gw_dict
        awaited;  /* edges that this node sent and has no answer for, to a copy of their record */
    gw_dict owed; /* edges that it received and answers in their turn */
    task *ready;
    size_t unfinished, task_count;
    task tasks[]; /* one for each entry of the tape */
};

static gw_letter *letter_to(gw_outbox *out, uint32_t peer)
{
    for (size_t i = 0; i < out->letters.count; i++) {
        if (out->letters.items[i].peer == peer)
            return &out->letters.items[i];
    }
    gw_row empty = {.scope = out->scope};
    if (!GW_PUSH(out->letters, (gw_letter){peer, empty, empty}))
        return gw_scope_no_memory(out->scope);
    return &out->letters.items[out->letters.count - 1];
}

static void answer(gw_outbox *out, uint32_t peer, uint64_t edge, gw_value *gradient)
{
    gw_scope *scope = out->scope;
    gw_letter *letter = letter_to(out, peer);
    if (!letter)
        return;
    gw_row_add(&letter->answers, gw_int(scope, (int64_t)edge));
    gw_row_add(&letter->answers, gradient ? gw_keep_in(scope, gradient) : gw_nil(scope));
    gw_row_add(&letter->answers, gw_int(scope, 0));
}

static void accumulate(gw_scope *scope, gw_value **total, gw_value *more)
{
    if (!more)
        return;
    gw_scope sum;
    gw_scope_init_child(&sum, scope);
    gw_value *before = *total;
    *total = gw_keep(before ? gw_op_run(&sum, GW_OP_add, GW_ARGS(before, more)) : more);
    gw_release(before);
    gw_scope_leave_child(&sum, scope, NULL);
}

static void contribute(gw_scope *scope, gw_pass *pass, const gw_entry *to, gw_value *gradient)
{
    task *target = &pass->tasks[to->index];
    accumulate(scope, &target->gradient, gradient);
    if (--target->waiting_for == 0) {
        target->next_ready = pass->ready;
        pass->ready = target;
    }
}

static void await_edge(gw_pass *pass, const gw_sent *sent, gw_outbox *out)
{
    edge_key key = {sent->peer, sent->edge};
    gw_letter *letter = letter_to(out, sent->peer);
    gw_sent *copy = malloc(sizeof *copy);
    if (!letter || !copy || !gw_dict_put(&pass->awaited, GW_KEY_OF(key), copy)) {
        free(copy);
        gw_scope_no_memory(out->scope);
        return;
    }
    *copy = *sent;
    pass->tasks[sent->entry->index].waiting_for++;
    gw_row_add(&letter->awaited, gw_int(out->scope, (int64_t)sent->edge));
}

/* An entry's inputs come before it, so one sweep from the end finds all that the pass reaches. */
static void count_dependencies(gw_scope *scope, gw_pass *pass, const gw_tape *tape)
{
    for (size_t i = pass->task_count; i-- > 0;) {
        if (!pass->tasks[i].waiting_for)
            continue;
        gw_entry *entry = pass->tasks[i].entry = tape->entries.items[i];
        pass->unfinished++;
        for (size_t k = 0; k < entry->arg_count; k++) {
            if (entry->inputs[k])
                pass->tasks[entry->inputs[k]->index].waiting_for++;
        }
        edge_key key = {entry->peer, entry->edge};
        if (entry->kind == GW_ENTRY_RECEIVED && !gw_dict_put(&pass->owed, GW_KEY_OF(key), entry))
            gw_scope_no_memory(scope);
    }
}

gw_pass *gw_pass_begin(const gw_tape *tape, gw_entry *root, gw_value *seed, gw_outbox *out)
{
    gw_pass *pass = calloc(1, sizeof *pass + tape->entries.count * sizeof(task));
    if (!pass)
        return gw_scope_no_memory(out->scope);
    pass->task_count = tape->entries.count;
    if (root)
        pass->tasks[root->index].waiting_for++;
    for (size_t i = 0; i < tape->sent.count; i++)
        await_edge(pass, &tape->sent.items[i], out);
    count_dependencies(out->scope, pass, tape);
    if (root)
        contribute(out->scope, pass, root, seed);
    return pass;
}

static void take_answer(gw_scope *scope, gw_pass *pass, edge_key key, gw_value *gradient)
{
    gw_sent *sent = pass ? gw_dict_remove(&pass->awaited, GW_KEY_OF(key)) : NULL;
    const gw_tensor *tensor = gw_kind_of(gradient) == GW_NIL ? NULL : gw_as_tensor(scope, gradient);
    /* Nil may come for an edge that was recorded after this node learned of the pass. A gradient
     * cannot, because all that the loss depends on was recorded before the pass began. */
    if (tensor && !sent)
        gw_fail(scope, GW_ERR_CLOSED, "a gradient came for a context that has closed here");
    else if (tensor && !gw_layout_equal(&tensor->layout, &sent->layout))
        gw_fail(scope, GW_ERR_INVALID, "a gradient of %s came for a tensor of %s",
                GW_SHOW(&tensor->layout), GW_SHOW(&sent->layout));
    else if (sent && gw_ok(scope))
        contribute(scope, pass, sent->entry, tensor ? gradient : NULL);
    free(sent);
}

void gw_pass_hear(gw_pass *pass, uint32_t from, gw_args awaited, gw_args answers, gw_outbox *out)
{
    gw_scope *scope = out->scope;
    for (size_t i = 0; i < awaited.count && gw_ok(scope); i++) {
        edge_key key = {from, (uint64_t)gw_int_arg(scope, awaited, i, 1, INT64_MAX)};
        if (!pass || !gw_dict_get(&pass->owed, GW_KEY_OF(key)))
            answer(out, from, key.edge, NULL);
    }
    for (size_t i = 0; i < answers.count && gw_ok(scope); i += GW_ANSWER_FIELDS) {
        edge_key key = {from, (uint64_t)gw_int_arg(scope, answers, i, 1, INT64_MAX)};
        take_answer(scope, pass, key, gw_arg(scope, answers, i + 1));
    }
}

static void go_back_through_op(gw_scope *scope, gw_pass *pass, gw_entry *entry, gw_value *gradient)
{
    gw_scope step; /* its temporaries end with it */
    gw_scope_init_child(&step, scope);
    int64_t began = gradient ? gw_span_begin(scope->spans) : 0;
    gw_derivative *derivative = gw_derivative_of(entry->op);
    if (gradient && !derivative)
        gw_fail(&step, GW_ERR_INVALID, "the op has no derivative");
    if (gradient && !entry->args[0])
        gw_fail(&step, GW_ERR_INVALID, "an earlier pass has freed the values that it saved");
    for (size_t i = 0; i < entry->arg_count && gw_ok(&step); i++) {
        if (entry->inputs[i])
            contribute(&step, pass, entry->inputs[i],
                       gradient && derivative ? derivative(&step, entry->args, i, gradient) : NULL);
    }
    /* An op that no gradient reached may yet be reached from another loss. */
    for (size_t i = 0; gradient && i < entry->arg_count; i++) {
        gw_release(entry->args[i]);
        entry->args[i] = NULL;
    }
    gw_span_end(scope->spans, began, GW_SPAN_BACKWARD, gw_op_name(entry->op));
    gw_error_locate(&step.error, "backward through %s", gw_op_name(entry->op));
    gw_scope_leave_child(&step, scope, NULL);
}

void gw_pass_run(gw_pass *pass, gw_outbox *out)
{
    gw_scope *scope = out->scope;
    while (pass->ready && gw_ok(scope)) {
        task *current = pass->ready;
        gw_entry *entry = current->entry;
        pass->ready = current->next_ready;
        if (entry->kind == GW_ENTRY_OP) {
            go_back_through_op(scope, pass, entry, current->gradient);
        } else if (entry->kind == GW_ENTRY_RECEIVED) {
            answer(out, entry->peer, entry->edge, current->gradient);
        } else if (current->gradient) {
            accumulate(scope, &entry->gradient, current->gradient);
            if (entry->subject->kind == GW_STRING)
                gw_row_add(&out->named, gw_keep_in(scope, entry->subject));
        }
        gw_release(current->gradient);
        current->gradient = NULL;
        pass->unfinished--;
    }
}

bool gw_pass_is_finished(const gw_pass *pass)
{
    return !pass->unfinished;
}

void gw_pass_destroy(void *pass)
{
    gw_pass *self = pass;
    if (!self)
        return;
    for (size_t i = 0; i < self->task_count; i++)
        gw_release(self->tasks[i].gradient);
    gw_dict_clear(&self->awaited, free);
    gw_dict_clear(&self->owed, NULL);
    free(self);
}
