/* Kernels that go along one dimension. Each such line of elements is a lane. */
#include "kernels/cpu/kernels.h"
#include "kernels/scalar_math.h"

/* A long lane is summed in pieces of a fixed size, so the threads do not change the result. */
enum { PIECE = 1 << 16 };

typedef struct summing {
    gw_cpu_job job;
    size_t pieces, piece_rows, tiles;
    gw_total *totals; /* [outer, pieces, inner] */
} summing;

static void sum_range(void *data, size_t first, size_t end)
{
    const summing *all = data;
    const gw_axis_view *axis = &all->job.axis;
    for (size_t task = first; task < end; task++) {
        size_t piece = task / all->tiles;
        size_t column = task % all->tiles * GW_MOST_SUMMED_COLUMNS;
        size_t row = piece % all->pieces * all->piece_rows;
        size_t rows = gw_smaller(all->piece_rows, axis->size - row);
        const void *x =
            gw_element_at(all->job.in->tensor[0],
                          (piece / all->pieces * axis->size + row) * axis->inner + column);
        gw_total *totals = all->totals + piece * axis->inner + column;
        if (axis->inner == 1)
            *totals = all->job.loops->sum(rows, x);
        else
            all->job.loops->add_rows(gw_smaller(GW_MOST_SUMMED_COLUMNS, axis->inner - column),
                                     totals, x, rows, axis->inner);
    }
}

void gw_cpu_sum(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    const gw_tensor *x = in->tensor[0];
    gw_dtype dtype = out->layout.dtype;
    if (!x->count) {
        memset(gw_elements(out), 0, out->buffer->size);
        return;
    }
    gw_axis_view axis =
        in->value[1] ? gw_view_around(&x->layout, in->integer[1]) : (gw_axis_view){1, x->count, 1};
    size_t width = gw_smaller(axis.inner, GW_MOST_SUMMED_COLUMNS);
    summing all = {{in, out, gw_loops_of(x), axis}, .piece_rows = PIECE / width};
    all.pieces = (axis.size - 1) / all.piece_rows + 1;
    all.tiles = (axis.inner - 1) / width + 1;
    all.totals = gw_scope_allocate(scope, out->count * all.pieces, sizeof(gw_total));
    if (!all.totals)
        return;
    size_t tasks = axis.outer * all.pieces * all.tiles;
    gw_cpu_share_out(tasks, x->count / tasks, sum_range, &all);

    const gw_cpu_loops *wide = gw_cpu_loops_for(dtype == GW_I64 ? GW_I64 : GW_F64);
    size_t run = all.pieces == 1 ? out->count : axis.inner;
    for (size_t done = 0; done < out->count; done += run) {
        gw_total *totals = all.totals + done * all.pieces;
        for (size_t piece = 1; piece < all.pieces; piece++)
            wide->maps[GW_OP_add](run, totals, totals, totals + piece * run, totals);
        wide->store(run, (gw_strand){gw_element_at(out, done), 1, dtype}, totals);
    }
}

static size_t start_of(const gw_axis_view *axis, size_t lane)
{
    return lane / axis->inner * axis->size * axis->inner + lane % axis->inner;
}

static void over_lanes(gw_cpu_job *job, size_t cost, gw_range_work *work)
{
    gw_cpu_share_out(job->axis.outer * job->axis.inner, cost * job->axis.size, work, job);
}

static void argmax_range(void *data, size_t first, size_t end)
{
    const gw_cpu_job *job = data;
    for (size_t lane = first; lane < end; lane++)
        ((int64_t *)gw_elements(job->out))[lane] = (int64_t)job->loops->argmax(
            job->axis.size, gw_element_at(job->in->tensor[0], start_of(&job->axis, lane)),
            job->axis.inner);
}

void gw_cpu_argmax(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    gw_cpu_job job = gw_cpu_job_along(in, out, in->integer[1]);
    over_lanes(&job, 4, argmax_range);
}

static void run_up(const gw_cpu_job *job, size_t first, size_t end, bool is_reversed)
{
    const gw_axis_view *axis = &job->axis;
    for (size_t lane = first; lane < end; lane++) {
        size_t start = start_of(axis, lane) + (is_reversed ? (axis->size - 1) * axis->inner : 0);
        job->loops->cumsum(axis->size, gw_element_at(job->out, start),
                           gw_element_at(job->in->tensor[0], start),
                           is_reversed ? -(int64_t)axis->inner : (int64_t)axis->inner);
    }
}

static void run_forward(void *job, size_t first, size_t end)
{
    run_up(job, first, end, false);
}

static void run_backward(void *job, size_t first, size_t end)
{
    run_up(job, first, end, true);
}

void gw_cpu_cumsum(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    gw_cpu_job job = gw_cpu_job_along(in, out, in->integer[1]);
    over_lanes(&job, 4, run_forward);
}

void gw_cpu_cumsum_backward(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    gw_cpu_job job = gw_cpu_job_along(in, out, in->integer[1]);
    over_lanes(&job, 4, run_backward);
}

typedef struct ranked {
    int64_t key;
    size_t index;
} ranked;

typedef struct sorting {
    gw_cpu_job job;
    ranked *all; /* lane after lane */
} sorting;

static int64_t key_of(const gw_tensor *x, size_t index)
{
    return x->layout.dtype == GW_I64 ? gw_element_as_int(x, index)
                                     : gw_order_key(gw_element_as_float(x, index));
}

static int compare(const void *left, const void *right)
{
    const ranked *a = left;
    const ranked *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static void sort_range(void *data, size_t first, size_t end)
{
    const sorting *sort = data;
    const gw_operands *in = sort->job.in;
    const gw_axis_view *axis = &sort->job.axis;
    int64_t *order = gw_elements(sort->job.out);
    ranked *line = sort->all + first * axis->size;
    for (size_t lane = first; lane < end; lane++) {
        size_t start = start_of(axis, lane);
        for (size_t i = 0; i < axis->size; i++) {
            int64_t key = key_of(in->tensor[0], start + i * axis->inner);
            line[i] = (ranked){in->integer[2] ? ~key : key, i};
        }
        qsort(line, axis->size, sizeof *line, compare);
        for (size_t i = 0; i < axis->size; i++)
            order[start + i * axis->inner] = (int64_t)line[i].index;
    }
}

void gw_cpu_argsort(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    gw_buffer *room = gw_scope_own(scope, gw_buffer_create(out->count * sizeof(ranked)));
    if (!room)
        return;
    sorting sort = {gw_cpu_job_along(in, out, in->integer[1]), (ranked *)room->bytes};
    over_lanes(&sort.job, 200, sort_range);
}
