/* Kernels that pick entries by index, and those that add them back. */
#include "kernels/cpu/kernels.h"

#include <inttypes.h>

bool gw_cpu_check_indices(gw_scope *scope, const gw_tensor *indices, size_t size,
                          const int64_t *excused, const char *what)
{
    const int64_t *index = gw_elements(indices);
    for (size_t i = 0; i < indices->count; i++) {
        if ((uint64_t)index[i] >= size && !(excused && index[i] == *excused))
            return gw_fail(scope, GW_ERR_INVALID,
                           "%s %" PRId64 " at position %zu is not from 0 to %" PRId64, what,
                           index[i], i, (int64_t)size - 1);
    }
    return true;
}

/* All four take (tensor, dim, indices), and go between a whole and a part of it. */
typedef struct picking {
    const gw_tensor *whole, *part;
    const int64_t *index;
    size_t index_count, axis;
    gw_axis_view around; /* of the whole */
} picking;

static bool begin(gw_scope *scope, const gw_operands *in, const gw_tensor *whole,
                  const gw_tensor *part, picking *pick)
{
    const gw_tensor *indices = gw_packed(scope, in->tensor[2]);
    if (!indices)
        return false;
    *pick = (picking){whole,          part, gw_elements(indices),
                      indices->count, 0,    gw_view_around(&whole->layout, in->integer[1])};
    return gw_layout_axis(scope, &whole->layout, in->integer[1], &pick->axis) &&
           gw_cpu_check_indices(scope, indices, pick->around.size, NULL, "index");
}

/* Where the part's element comes from. */
static size_t gathered_from(const picking *pick, size_t element)
{
    const gw_layout *part = &pick->part->layout;
    size_t place = 0;
    for (size_t i = part->rank, rest = element, stride = 1; i-- > 0;
         rest /= (size_t)part->dims[i]) {
        place += stride *
                 (i == pick->axis ? (size_t)pick->index[element] : rest % (size_t)part->dims[i]);
        stride *= (size_t)pick->whole->layout.dims[i];
    }
    return place;
}

/* Where the part's run of `inner` elements comes from. */
static size_t selected_from(const picking *pick, size_t run)
{
    size_t outer = pick->around.outer == 1 ? 0 : run / pick->index_count; /* dividing is slow */
    size_t entry = (size_t)pick->index[run - outer * pick->index_count];
    return outer * pick->around.size * pick->around.inner +
           entry * (size_t)pick->whole->strides[pick->axis];
}

static void add_to(gw_tensor *total, size_t place, const gw_tensor *more, size_t from, size_t count)
{
    void *sum = gw_element_at(total, place);
    gw_loops_of(total)->maps[GW_OP_add](count, sum, sum, gw_element_at(more, from), sum);
}

static void gather_range(void *data, size_t first, size_t end)
{
    const picking *pick = data;
    size_t size = gw_dtype_size(pick->part->layout.dtype);
    const char *from = gw_elements(pick->whole);
    char *to = gw_elements(pick->part);
    for (size_t i = first; i < end; i++)
        memcpy(to + i * size, from + gathered_from(pick, i) * size, size);
}

void gw_cpu_gather(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    picking pick;
    if (begin(scope, in, in->tensor[0], out, &pick))
        gw_cpu_share_out(out->count, 40, gather_range, &pick);
}

void gw_cpu_scatter_add(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    picking pick;
    if (!begin(scope, in, out, in->tensor[0], &pick))
        return;
    memset(gw_elements(out), 0, out->buffer->size);
    for (size_t i = 0; i < pick.part->count; i++)
        add_to(out, gathered_from(&pick, i), pick.part, i, 1);
}

static void select_range(void *data, size_t first, size_t end)
{
    const picking *pick = data;
    size_t size = gw_dtype_size(pick->part->layout.dtype);
    size_t length = pick->around.inner * size;
    const char *from = gw_elements(pick->whole);
    char *to = gw_elements(pick->part);
    for (size_t run = first; run < end; run++)
        memcpy(to + run * length, from + selected_from(pick, run) * size, length);
}

/* Rows that are each contiguous are picked where they lie, and not from a copy of them all. */
static gw_tensor *with_whole_runs(gw_scope *scope, gw_tensor *x, int64_t dim)
{
    gw_tensor one_row = {.layout = x->layout, .count = x->count};
    memcpy(one_row.strides, x->strides, sizeof x->strides);
    one_row.layout.dims[0] = 1;
    return dim == 0 && gw_is_contiguous(&one_row) ? x : gw_packed(scope, x);
}

void gw_cpu_index_select(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    picking pick;
    const gw_tensor *whole = with_whole_runs(scope, in->tensor[0], in->integer[1]);
    if (whole && begin(scope, in, whole, out, &pick) && out->count)
        gw_cpu_share_out(out->count / pick.around.inner, 40 + pick.around.inner, select_range,
                         &pick);
}

void gw_cpu_index_add(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    picking pick;
    if (!begin(scope, in, out, in->tensor[0], &pick))
        return;
    size_t inner = pick.around.inner;
    size_t size = gw_dtype_size(out->layout.dtype);
    gw_map_loop *add = gw_loops_of(out)->maps[GW_OP_add];
    const char *more = gw_elements(pick.part);
    char *totals = memset(gw_elements(out), 0, out->buffer->size);
    for (size_t run = 0; run * inner < pick.part->count; run++, more += inner * size) {
        char *sum = totals + selected_from(&pick, run) * size;
        add(inner, sum, sum, more, sum);
    }
}

static int64_t end_of_bag(const gw_tensor *offsets, size_t bag, size_t count)
{
    return bag + 1 < offsets->count ? ((const int64_t *)gw_elements(offsets))[bag + 1]
                                    : (int64_t)count;
}

bool gw_cpu_check_offsets(gw_scope *scope, const gw_tensor *offsets, size_t count)
{
    const int64_t *starts = gw_elements(offsets);
    if (!offsets->count || starts[0])
        gw_fail(scope, GW_ERR_INVALID, "the offsets must start with 0");
    for (size_t bag = 0; bag < offsets->count && gw_ok(scope); bag++) {
        int64_t end = end_of_bag(offsets, bag, count);
        if (end < starts[bag] || end > (int64_t)count)
            gw_fail(scope, GW_ERR_INVALID,
                    "offset %" PRId64 " at position %zu is not from %" PRId64 " to %zu", end,
                    bag + 1, starts[bag], count);
    }
    return gw_ok(scope);
}

void gw_cpu_bag_numbers(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    int64_t *bags = gw_elements(out);
    const gw_tensor *offsets = in->tensor[1];
    if (!offsets) {
        for (int64_t i = 0; i < (int64_t)out->count; i++)
            bags[i] = i / out->layout.dims[1];
    } else if (gw_cpu_check_offsets(scope, offsets, out->count)) {
        for (size_t bag = 0, i = 0; bag < offsets->count; bag++) {
            for (size_t end = (size_t)end_of_bag(offsets, bag, out->count); i < end; i++)
                bags[i] = (int64_t)bag;
        }
    }
}

/* The table is read where it lies, since widening all of it could cost far more than the bags. */
void gw_cpu_bag_sums(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    const gw_tensor *table = in->tensor[0];
    const int64_t *index = gw_elements(in->tensor[1]);
    const int64_t *bag = gw_elements(in->tensor[2]);
    size_t width = (size_t)table->layout.dims[1];
    gw_layout wide = out->layout;
    wide.dtype = gw_dtype_widened(wide.dtype);
    bool is_narrow = wide.dtype != out->layout.dtype;
    gw_tensor *sums = is_narrow ? gw_tensor_create(scope, &wide) : out;
    void *widened = gw_scope_allocate(scope, width, sizeof(float));
    if (!widened ||
        !gw_cpu_check_indices(scope, in->tensor[1], (size_t)table->layout.dims[0], NULL, "index"))
        return;
    const gw_cpu_loops *loops = gw_loops_of(out);
    memset(gw_elements(sums), 0, sums->buffer->size);
    for (size_t i = 0; i < in->tensor[1]->count; i++) {
        void *row = gw_element_at(table, (size_t)index[i] * width);
        if (index[i] == in->integer[5])
            continue;
        if (is_narrow)
            loops->load(width, widened, (gw_strand){row, 1, table->layout.dtype});
        loops->add_scaled(width, gw_element_at(sums, (size_t)bag[i] * width),
                          is_narrow ? widened : row,
                          in->tensor[4] ? gw_element_as_float(in->tensor[4], i) : 1);
    }
    if (is_narrow)
        gw_copy_into(scope, out, &sums->value);
}
