/* Kernels that go over whole tensors, broadcasting or summing as they go. */
#include "kernels/cpu/kernels.h"

#include <string.h>

/* Walks a shape in runs, each as long as both of two operands that broadcast to it allow. */
typedef struct walk {
    const gw_layout *whole;
    size_t outer_rank;
    size_t run;        /* its length */
    size_t done;       /* elements of the whole before this run */
    size_t offsets[2]; /* where the run starts in each operand */
    bool repeats[2];
    size_t strides[2][GW_MAX_RANK]; /* 0 where the operand is broadcast */
    int64_t position[GW_MAX_RANK];
} walk;

static walk walk_begin(const gw_layout *whole, const gw_layout *a, const gw_layout *b)
{
    walk at = {.whole = whole, .outer_rank = whole->rank, .run = 1};
    const gw_layout *operands[] = {a, b};
    for (size_t k = 0; k < 2; k++) {
        size_t stride = 1;
        for (size_t back = 1; back <= operands[k]->rank; back++) {
            size_t size = (size_t)operands[k]->dims[operands[k]->rank - back];
            at.strides[k][whole->rank - back] = size == 1 ? 0 : stride;
            stride *= size;
        }
    }
    for (; at.outer_rank; at.outer_rank--) {
        size_t axis = at.outer_rank - 1;
        if (whole->dims[axis] == 1)
            continue;
        bool a_repeats = at.strides[0][axis] == 0;
        bool b_repeats = at.strides[1][axis] == 0;
        if (at.run > 1 && (a_repeats != at.repeats[0] || b_repeats != at.repeats[1]))
            break;
        at.repeats[0] = a_repeats;
        at.repeats[1] = b_repeats;
        at.run *= (size_t)whole->dims[axis];
    }
    return at;
}

static void walk_advance(walk *at)
{
    at->done += at->run;
    for (size_t axis = at->outer_rank; axis-- > 0;) {
        bool wraps = ++at->position[axis] == at->whole->dims[axis];
        for (size_t k = 0; k < 2; k++) {
            at->offsets[k] += at->strides[k][axis];
            at->offsets[k] -= wraps ? at->strides[k][axis] * (size_t)at->whole->dims[axis] : 0;
        }
        if (!wraps)
            return;
        at->position[axis] = 0;
    }
}

static gw_run run_of(const gw_tensor *tensor, const walk *at, size_t operand)
{
    return (gw_run){gw_element_at(tensor, at->offsets[operand]), at->repeats[operand]};
}

static void combine(gw_arithmetic kind, const gw_operands *in, gw_tensor *out)
{
    const gw_cpu_loops *loops = gw_loops_of(out);
    const gw_tensor *a = in->tensor[0];
    const gw_tensor *b = in->tensor[1];
    for (walk at = walk_begin(&out->layout, &a->layout, &b->layout); at.done < out->count;
         walk_advance(&at))
        loops->arithmetic(kind, at.run, gw_element_at(out, at.done), run_of(a, &at, 0),
                          run_of(b, &at, 1));
}

void gw_cpu_add(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    combine(GW_PLUS, in, out);
}

void gw_cpu_sub(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    combine(GW_MINUS, in, out);
}

void gw_cpu_mul(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    combine(GW_TIMES, in, out);
}

void gw_cpu_div(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    combine(GW_OVER, in, out);
}

void gw_cpu_expand(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    const gw_tensor *x = in->tensor[0];
    for (walk at = walk_begin(&out->layout, &x->layout, &out->layout); at.done < out->count;
         walk_advance(&at)) {
        void *to = gw_element_at(out, at.done);
        if (at.repeats[0])
            gw_loops_of(out)->fill(at.run, to, gw_element_as_float(x, at.offsets[0]));
        else
            memcpy(to, gw_element_at(x, at.offsets[0]), at.run * gw_dtype_size(x->layout.dtype));
    }
}

void gw_cpu_sum_to(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    const gw_cpu_loops *loops = gw_loops_of(out);
    const gw_tensor *x = in->tensor[0];
    loops->fill(out->count, gw_elements(out), 0);
    for (walk at = walk_begin(&x->layout, &out->layout, &x->layout); at.done < x->count;
         walk_advance(&at)) {
        void *total = gw_element_at(out, at.offsets[0]);
        gw_run more = run_of(x, &at, 1);
        if (at.repeats[0])
            loops->fill(1, total,
                        gw_element_as_float(out, at.offsets[0]) +
                            loops->sum(at.run, more.elements));
        else
            loops->arithmetic(GW_PLUS, at.run, total, (gw_run){total, false}, more);
    }
}

static void sum_over(const gw_tensor *x, double divisor, gw_tensor *out)
{
    const gw_cpu_loops *loops = gw_loops_of(x);
    loops->fill(1, gw_elements(out), loops->sum(x->count, gw_elements(x)) / divisor);
}

void gw_cpu_sum(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    sum_over(in->tensor[0], 1, out);
}

void gw_cpu_mean(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    sum_over(in->tensor[0], (double)in->tensor[0]->count, out);
}

void gw_cpu_relu(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    gw_loops_of(out)->relu(out->count, gw_elements(out), gw_elements(in->tensor[0]));
}

void gw_cpu_relu_backward(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    gw_loops_of(out)->relu_backward(out->count, gw_elements(out), gw_elements(in->tensor[0]),
                                    gw_elements(in->tensor[1]));
}
