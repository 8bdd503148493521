#include "client/collective/collective.h"

#include "autograd/recording.h"
#include "client/collective/breaks.h"
#include "client/collective/post.h"
#include "client/collective/roll_call.h"
#include "client/collective/small.h"
#include "kernels/cuda/gpu.h"
#include "proto/rpc/call.h"

const gw_collective_traits gw_collective_kinds[GW_COLLECTIVE_KINDS] = {
    [GW_BARRIER] = {.name = "barrier"},
    [GW_ALL_REDUCE] = {"all_reduce", .reduces = true, .is_in_place = true},
    [GW_REDUCE] = {"reduce", .reduces = true, .is_in_place = true, .is_to_root = true},
    [GW_BROADCAST] = {"broadcast", .is_in_place = true, .is_from_root = true},
    [GW_ALL_GATHER] = {.name = "all_gather"},
    [GW_GATHER] = {"gather", .is_to_root = true},
    [GW_SCATTER] = {"scatter", .takes_parts = true, .is_from_root = true},
    [GW_ALL_TO_ALL] = {"all_to_all", .takes_parts = true},
    [GW_REDUCE_SCATTER] = {"reduce_scatter", .reduces = true, .takes_parts = true},
};

static bool is_differentiated(const gw_scope *scope, const gw_tensor *x)
{
    return gw_has_gradient(scope, x) || x->history.tangent;
}

/* `program` is the scope that says what has a gradient. */
static gw_tensor *check_tensor(gw_scope *scope, const gw_scope *program, gw_value *value)
{
    gw_tensor *x = gw_values_present(scope, GW_ARGS(value)) ? gw_as_real(scope, value) : NULL;
    if (x && (is_differentiated(program, x) ||
              (!x->history.is_detached && is_differentiated(program, x->root))))
        gw_fail(scope, GW_ERR_INVALID,
                "%s has a gradient or a tangent, which would be lost: detach it",
                GW_SHOW(&x->layout));
    if (x && gw_is_gpu(x->layout.device))
        gw_gpu_check(gw_gpu_at(x->layout.device), GW_CUDA_DONE, &scope->error);
    return gw_ok(scope) ? x : NULL;
}

static void check_numbers(gw_scope *scope, const gw_collective_call *call, size_t size)
{
    if (call->root < 0 || (size_t)call->root >= size)
        gw_fail(scope, GW_ERR_INVALID, "the root is %d, but the ranks are 0 to %zu", call->root,
                size - 1);
    if ((unsigned)call->reducer > GW_REDUCE_MAX)
        gw_fail(scope, GW_ERR_INVALID, "%d is no gw_reducer", (int)call->reducer);
}

static void take_tensors(gw_scope *scope, const gw_scope *program, gw_collective *self,
                         gw_args given)
{
    const gw_group *group = self->group;
    if (gw_traits_of(self)->takes_parts && !gw_is_giver(self, group->rank))
        return;
    if (gw_traits_of(self)->takes_parts && (given.count != group->size || !given.items)) {
        gw_fail(scope, GW_ERR_INVALID, "there are %zu parts for %zu ranks",
                given.items ? given.count : 0, group->size);
        return;
    }
    for (size_t i = 0; i < given.count; i++) {
        gw_tensor *x = check_tensor(scope, program, given.items[i]);
        if (!x || (i && !gw_same_but_first_size(&x->layout, &self->gives[0]->layout) &&
                   !gw_layouts_clash(scope, &self->gives[0]->layout, &x->layout,
                                     "differ in more than their first size")))
            return;
        if (self->reducer == GW_REDUCE_AVERAGE && !gw_dtype_is_float(x->layout.dtype))
            gw_fail(scope, GW_ERR_INVALID, "only floating point has an average, not %s",
                    GW_SHOW(&x->layout));
        if (gw_traits_of(self)->is_in_place && gw_is_getter(self, group->rank) &&
            !(self->kind == GW_BROADCAST && self->root == group->rank) &&
            gw_tensor_begin_write(scope, x, gw_traits_of(self)->name))
            self->total = x;
        if (!(self->gives[i] = gw_packed(scope, x)) || !gw_ok(scope))
            return;
        self->device = x->layout.device;
        self->give_count++;
    }
}

static void make_results(gw_scope *scope, gw_collective *self, const gw_answer *answers)
{
    size_t own = self->group->rank;
    size_t part = gw_part_for(self, own);
    if (gw_traits_of(self)->is_in_place) {
        self->total = self->total ? self->gives[0] : NULL;
        return;
    }
    if (gw_traits_of(self)->reduces) {
        self->total = self->group->size == 1 ? gw_snapshot(scope, self->gives[part])
                                             : gw_tensor_create(scope, &self->gives[part]->layout);
        return;
    }
    self->gets = gw_scope_allocate(scope, self->group->size, sizeof(gw_tensor *));
    for (size_t from = 0; self->gets && gw_is_getter(self, own) && from < self->group->size;
         from++) {
        if (!gw_is_giver(self, from))
            continue;
        gw_layout layout = gw_answer_layout(&answers[from], part);
        layout.device = gw_is_gpu(layout.device) ? self->device : GW_DEVICE_CPU;
        self->gets[from] =
            from == own ? gw_snapshot(scope, self->gives[part]) : gw_tensor_create(scope, &layout);
    }
}

/* A transfer that was given up may go on writing to its landing, so the tensor moves out of it. */
static void abandon_elements(gw_tensor *x)
{
    gw_buffer *spoilt = x->root->buffer;
    gw_buffer *fresh = gw_buffer_is_private(spoilt) ? NULL : gw_buffer_create(spoilt->size);
    if (!fresh)
        return;
    size_t first = (size_t)((char *)gw_elements(x) - spoilt->bytes);
    size_t end = first + x->count * gw_dtype_size(x->layout.dtype);
    memcpy(fresh->bytes, spoilt->bytes, first);
    memset(fresh->bytes + first, 0, end - first);
    memcpy(fresh->bytes + end, spoilt->bytes + end, spoilt->size - end);
    x->root->buffer = fresh;
    gw_object_release(spoilt);
}

static void move(gw_scope *scope, gw_collective *self, const gw_answer *answers)
{
    make_results(scope, self, answers);
    if (!gw_ok(scope) || self->group->size == 1 || gw_finish_if_small(self, answers))
        return;
    if (gw_is_gpu(answers[self->root].layout.device)) {
        gw_move_among_gpus(scope, self);
        return;
    }
    gw_move_over_links(scope, self);
    if (!gw_ok(scope) && self->total)
        abandon_elements(self->total);
}

static gw_value *result_of(gw_scope *scope, const gw_collective *self,
                           const gw_collective_call *call)
{
    if (!gw_ok(scope) || self->kind == GW_BARRIER)
        return NULL;
    if (gw_traits_of(self)->is_in_place) {
        gw_tensor *x = (gw_tensor *)call->tensors.items[0];
        if (self->total && self->total != x)
            gw_copy_into(scope, x, &self->total->value);
        return &x->value;
    }
    if (!self->gets)
        return (gw_value *)self->total;
    if (self->kind == GW_SCATTER)
        return (gw_value *)self->gets[self->root];
    if (!gw_is_getter(self, self->group->rank))
        return gw_nil(scope);
    return gw_list(scope, (gw_args){self->group->size, (gw_value **)self->gets});
}

static gw_value *run(gw_scope *scope, const gw_scope *program, gw_group *group,
                     const gw_collective_call *call)
{
    gw_collective self = {group, call->kind, call->reducer, .root = (size_t)call->root,
                          .device = (gw_device)program->device};
    self.gives = gw_scope_allocate(scope, group->size, sizeof(gw_tensor *));
    check_numbers(scope, call, group->size);
    if (gw_ok(scope))
        take_tensors(scope, program, &self, call->tensors);
    gw_error refusal; /* which the others must hear of, or they would wait */
    refusal.status = GW_OK;
    gw_error_copy(&refusal, &scope->error);
    scope->error.status = GW_OK;

    gw_post_begin(scope, group);
    const gw_answer *answers = gw_call_roll(scope, &self, &refusal);
    if (answers && !gw_answers_agree(scope, group, answers))
        return NULL;
    if (answers && self.kind != GW_BARRIER)
        move(scope, &self, answers);
    gw_value *result = result_of(scope, &self, call);
    if (!gw_ok(scope))
        gw_group_fail(group, &scope->error);
    return result;
}

gw_value *gw_collective_run(gw_scope *scope, gw_group *group, void *data)
{
    const gw_collective_call *call = data;
    const char *name = gw_collective_kinds[call->kind].name;
    if (!gw_ok(scope))
        return NULL;
    gw_scope own;
    gw_scope_init_child(&own, scope);
    gw_scope_make_plain(&own);
    own.deadline = gw_call_deadline(scope);
    own.has_deadline = true;
    gw_span span;
    gw_span_begin(scope, &span, GW_SPAN_COLLECTIVE);
    gw_value *result = run(&own, scope, group, call);
    gw_span_end(&own, &span, name);
    gw_error_locate(&own.error, "%s", name);
    result = gw_scope_leave_child(&own, scope, gw_ok(&own) ? result : NULL);
    if (scope->error.status == GW_ERR_NO_MEMORY) /* then the program will not know that it ran */
        gw_group_give_up(group, &scope->error);
    return result;
}
