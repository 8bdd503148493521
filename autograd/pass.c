#include "autograd/pass.h"

#include "autograd/gradients.h"
#include "autograd/hooks.h"
#include "autograd/step_back.h"
#include "autograd/tracing.h"

typedef struct task {
    gw_entry *entry;           /* NULL if the pass does not reach it */
    size_t waiting_for;        /* contributions, with or without a gradient */
    struct task *left, *right; /* in the heap of those that are ready */
} task;

typedef struct edge_key {
    uint64_t peer, edge;
} edge_key;

struct gw_pass {
    gw_dict awaited; /* edges that this node sent and has no answer for, to their entries */
    gw_dict owed;    /* edges that it received and answers in their turn */
    bool retains_graph;
    atomic_bool is_abandoned;
    task *ready;
    size_t unfinished, task_count;
    /* One of each for each entry of the tape, until the pass has finished here. */
    task *tasks;
    gw_value **gradients;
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

static void answer(gw_outbox *out, uint32_t peer, uint64_t edge, gw_value *gradient, uint64_t span)
{
    gw_scope *scope = out->scope;
    gw_letter *letter = letter_to(out, peer);
    if (!letter)
        return;
    gw_row_add(&letter->answers, gw_int(scope, (int64_t)edge));
    gw_row_add(&letter->answers, gradient ? gw_keep_in(scope, gradient) : gw_nil(scope));
    gw_row_add(&letter->answers, gw_int(scope, (int64_t)span));
}

/* A skew heap with the latest entry on top. So a weight has its gradient as soon as the pass has
 * gone back past its first use, and that can be on its way while the rest is computed. */
static task *merged(task *a, task *b)
{
    task *top = NULL;
    task **place = &top;
    while (a && b) {
        task *later = a > b ? a : b;
        b = a > b ? b : a;
        a = later->right;
        later->right = later->left;
        *place = later;
        place = &later->left;
    }
    *place = a ? a : b;
    return top;
}

static void count_off(gw_pass *pass, const gw_entry *entry)
{
    task *target = &pass->tasks[entry->index];
    if (--target->waiting_for == 0)
        pass->ready = merged(pass->ready, target);
}

void gw_pass_seed(gw_pass *pass, const gw_entry *root, gw_value *gradient, gw_outbox *out)
{
    gw_gradient_add(out->scope, &pass->gradients[root->index], gradient);
    count_off(pass, root);
}

static void await_edge(gw_pass *pass, const gw_sent *sent, gw_outbox *out)
{
    edge_key key = {sent->peer, sent->edge};
    gw_letter *letter = letter_to(out, sent->peer);
    if (!letter || !gw_dict_put(&pass->awaited, GW_KEY_OF(key), sent->entry)) {
        gw_scope_no_memory(out->scope);
        return;
    }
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
        for (size_t k = 0; k < entry->input_count; k++) {
            if (entry->inputs[k])
                pass->tasks[entry->inputs[k]->index].waiting_for++;
        }
        edge_key key = {entry->peer, entry->edge};
        if (entry->kind == GW_ENTRY_RECEIVED && !gw_dict_put(&pass->owed, GW_KEY_OF(key), entry))
            gw_scope_no_memory(scope);
    }
}

gw_pass *gw_pass_begin(const gw_tape *tape, gw_entry *const *roots, size_t root_count,
                       bool retains_graph, gw_outbox *out)
{
    size_t count = tape->entries.count;
    gw_pass *pass = calloc(1, sizeof *pass);
    task *tasks = calloc(count + 1, sizeof(task) + sizeof(gw_value *));
    if (!pass || !tasks) {
        free(pass);
        free(tasks);
        return gw_scope_no_memory(out->scope);
    }
    *pass = (gw_pass){.retains_graph = retains_graph,
                      .task_count = count,
                      .tasks = tasks,
                      .gradients = (gw_value **)(tasks + count)};
    for (size_t i = 0; i < root_count; i++)
        tasks[roots[i]->index].waiting_for++;
    for (size_t i = 0; i < tape->sent.count; i++)
        await_edge(pass, &tape->sent.items[i], out);
    count_dependencies(out->scope, pass, tape);
    return pass;
}

static void take_answer(gw_pass *pass, edge_key key, gw_value *gradient, uint64_t span,
                        gw_outbox *out)
{
    gw_entry *sent = pass ? gw_dict_remove(&pass->awaited, GW_KEY_OF(key)) : NULL;
    bool is_nil = gw_kind_of(gradient) == GW_NIL;
    if (sent && !is_nil)
        gw_trace_gradient_in(out->scope, sent, gradient, (uint32_t)key.peer, span);
    /* Nil may come for an edge that was recorded after this node learned of the pass. A gradient
     * cannot, because all that the loss depends on was recorded before the pass began. */
    if (!is_nil && !sent)
        gw_fail(out->scope, GW_ERR_CLOSED, "a gradient came for a context that has closed here");
    else if (sent && gw_ok(out->scope) &&
             (is_nil || gw_gradient_fits(out->scope, gradient, &sent->layout)))
        gw_pass_seed(pass, sent, gradient, out);
}

void gw_pass_hear(gw_pass *pass, uint32_t from, gw_args awaited, gw_args answers, gw_outbox *out)
{
    gw_scope *scope = out->scope;
    for (size_t i = 0; i < awaited.count && gw_ok(scope); i++) {
        edge_key key = {from, (uint64_t)gw_int_arg(scope, awaited, i, 1, INT64_MAX)};
        if (!pass || !gw_dict_get(&pass->owed, GW_KEY_OF(key)))
            answer(out, from, key.edge, NULL, 0);
    }
    for (size_t i = 0; i < answers.count && gw_ok(scope); i += GW_ANSWER_FIELDS) {
        edge_key key = {from, (uint64_t)gw_int_arg(scope, answers, i, 1, INT64_MAX)};
        take_answer(pass, key, gw_arg(scope, answers, i + 1),
                    (uint64_t)gw_int_arg(scope, answers, i + 2, 0, INT64_MAX), out);
    }
}

/* An op that no gradient reached keeps what it saved, since another loss may yet reach it. */
static void take_turn(gw_pass *pass, gw_entry *entry, gw_outbox *out)
{
    gw_scope *scope = out->scope;
    gw_value **gradient = &pass->gradients[entry->index];
    if (*gradient && gw_ok(scope))
        gw_gradient_move(scope, gradient, entry->layout.device);
    if (*gradient && gw_ok(scope))
        gw_run_tensor_hooks(scope, entry, gradient);
    if (!gw_ok(scope))
        return;
    if (entry->kind == GW_ENTRY_RECEIVED) {
        answer(out, entry->peer, entry->edge, *gradient,
               gw_trace_gradient_out(scope, entry, *gradient));
    } else if (*gradient && entry->kind == GW_ENTRY_LEAF) {
        gw_trace_gradient_out(scope, entry, *gradient);
        gw_gradient_add(scope, &entry->gradient, *gradient);
        if (entry->leaf_name)
            gw_row_add(&out->named, gw_keep_in(scope, entry->leaf_name));
    } else if (*gradient) {
        gw_step_back(scope, entry, *gradient, pass->retains_graph, pass->gradients);
    }
    gw_release(*gradient);
    *gradient = NULL;
    for (size_t i = 0; i < entry->input_count && gw_ok(scope); i++) {
        if (entry->inputs[i])
            count_off(pass, entry->inputs[i]);
    }
    pass->unfinished--;
}

static void drop_tasks(gw_pass *pass)
{
    for (size_t i = 0; i < pass->task_count; i++)
        gw_release(pass->gradients[i]);
    free(pass->tasks);
    pass->tasks = NULL;
    pass->task_count = 0;
}

void gw_pass_run(gw_pass *pass, gw_outbox *out)
{
    while (pass->ready && gw_ok(out->scope) && !pass->is_abandoned) {
        if (out->is_unwanted && out->is_unwanted(out->scope))
            gw_fail(out->scope, GW_ERR_CANCELLED, "the pass was given up");
        task *current = pass->ready;
        pass->ready = merged(current->left, current->right);
        take_turn(pass, current->entry, out);
    }
    if (!pass->unfinished)
        drop_tasks(pass);
}

void gw_pass_abandon(gw_pass *pass)
{
    pass->is_abandoned = true;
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
    drop_tasks(self);
    gw_dict_clear(&self->awaited, NULL);
    gw_dict_clear(&self->owed, NULL);
    free(self);
}
