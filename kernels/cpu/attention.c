/* Attention, a block of queries at a time, so that the scores stay in the cache. The backward pass
 * computes them again. A causal block skips the keys that none of its queries may see. */
#include "kernels/cpu/matrix.h"
#include "kernels/layers.h"

enum { QUERIES, KEYS, VALUES, MASK, SCALE, IS_CAUSAL, GRADIENT, BLOCK = 64, CAUSAL_BLOCK = 32 };

typedef struct attending attending;

/* Some queries of one head, with the keys and values that they see. */
typedef struct block {
    size_t head, first_query;
    gw_matrix queries, keys, values;
    gw_matrix weights, spare; /* both [queries, keys] */
} block;

struct attending {
    const gw_tensor *inputs[VALUES + 1], *mask, *gradient;
    const gw_layout *heads;
    gw_tensor *out;
    const gw_cpu_loops *loops;
    double scale;
    bool is_causal;
    void (*use)(attending *all, const block *part);
    atomic_int status;
    atomic_bool lacks_memory;
};

static void weigh(attending *all, const block *part)
{
    gw_matrix scores = part->weights;
    size_t size = gw_dtype_size(scores.dtype);
    gw_multiply(scores, GW_REPLACING, all->scale, part->queries, gw_transposed(part->keys),
                &all->status);
    gw_matrix mask = all->mask ? gw_matrix_at(all->mask, all->heads, part->head) : scores;
    for (size_t i = 0; i < scores.rows && scores.columns; i++) {
        char *row = gw_row_of(scores, i);
        size_t query = part->first_query + i;
        if (all->mask)
            all->loops->add_scaled(scores.columns, row, gw_row_of(mask, mask.rows > 1 ? query : 0),
                                   1);
        if (all->is_causal && query + 1 < scores.columns)
            gw_cpu_fill(scores.dtype, scores.columns - query - 1, row + (query + 1) * size,
                        -INFINITY);
        all->loops->softmax_or_zeros(scores.columns, row);
    }
}

static void attend_range(void *data, size_t first, size_t end)
{
    attending *all = data;
    gw_dtype dtype = all->out->layout.dtype;
    size_t height = all->is_causal ? CAUSAL_BLOCK : BLOCK;
    size_t bytes =
        height * gw_matrix_at(all->inputs[KEYS], all->heads, 0).rows * gw_dtype_size(dtype);
    gw_buffer *room = gw_buffer_create(2 * bytes);
    if (!room)
        all->lacks_memory = true;
    for (size_t head = first; room && head < end; head++) {
        gw_matrix queries = gw_matrix_at(all->inputs[QUERIES], all->heads, head);
        gw_matrix keys = gw_matrix_at(all->inputs[KEYS], all->heads, head);
        gw_matrix values = gw_matrix_at(all->inputs[VALUES], all->heads, head);
        for (size_t query = 0; query < queries.rows; query += height) {
            size_t rows = gw_smaller(height, queries.rows - query);
            size_t seen = all->is_causal ? gw_smaller(keys.rows, query + rows) : keys.rows;
            block part = {head,
                          query,
                          gw_rows_of(queries, query, rows),
                          gw_rows_of(keys, 0, seen),
                          gw_rows_of(values, 0, seen),
                          gw_matrix_over(room->bytes, dtype, rows, seen),
                          gw_matrix_over(room->bytes + bytes, dtype, rows, seen)};
            weigh(all, &part);
            all->use(all, &part);
        }
    }
    gw_object_release(room);
}

/* What is added to the scores, with a whole row for each query or one for all. */
static gw_tensor *additive_mask(gw_scope *scope, const gw_operands *in, gw_dtype dtype)
{
    gw_value *mask = gw_additive_mask(scope, in->value[MASK]);
    gw_layout rows = *gw_operand(in, MASK);
    const gw_layout *keys = gw_operand(in, KEYS);
    gw_layout_broadcast(&rows, &(gw_layout){.rank = 2, .dims = {1, keys->dims[keys->rank - 2]}});
    mask = GW_RUN(expand, mask, gw_shape_to_list(scope, gw_layout_shape(&rows)));
    return gw_converted(scope, (gw_tensor *)mask, dtype);
}

static void attend(gw_scope *scope, const gw_operands *in, gw_tensor *out,
                   void (*use)(attending *all, const block *part))
{
    const gw_layout *heads = gw_operand(in, QUERIES);
    attending all = {
        .inputs = {gw_as_matrices(scope, in->tensor[QUERIES]),
                   gw_as_matrices(scope, in->tensor[KEYS]),
                   gw_as_matrices(scope, in->tensor[VALUES])},
        .mask = in->value[MASK] ? additive_mask(scope, in, heads->dtype) : NULL,
        .gradient = gw_as_matrices(scope, in->tensor[GRADIENT]),
        .heads = heads,
        .out = out,
        .loops = gw_loops_of(out),
        .scale = in->value[SCALE] ? in->real[SCALE] : gw_usual_attention_scale(gw_last_size(heads)),
        .is_causal = in->integer[IS_CAUSAL],
        .use = use,
    };
    if (!gw_ok(scope))
        return;
    gw_axis_view queries = gw_view_around(heads, -2);
    size_t keys = gw_view_around(gw_operand(in, KEYS), -2).size;
    gw_cpu_share_out(queries.outer, 4 * gw_product_cost(queries.size, queries.inner, keys),
                     attend_range, &all);
    if (all.lacks_memory)
        gw_scope_no_memory(scope);
    gw_report_products(scope, all.status);
}

static gw_matrix rows_for(const attending *all, const gw_tensor *matrices, const block *part)
{
    return gw_rows_of(gw_matrix_at(matrices, all->heads, part->head), part->first_query,
                      part->queries.rows);
}

static void mix_values(attending *all, const block *part)
{
    gw_multiply(rows_for(all, all->out, part), GW_REPLACING, 1, part->weights, part->values,
                &all->status);
}

void gw_cpu_attention(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    attend(scope, in, out, mix_values);
}

static void keep_weights(attending *all, const block *part)
{
    gw_matrix out = rows_for(all, all->out, part);
    for (size_t i = 0; i < out.rows; i++)
        memcpy(gw_row_of(out, i), gw_row_of(part->weights, i),
               part->weights.columns * gw_dtype_size(out.dtype));
}

void gw_cpu_attention_weights(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    memset(gw_elements(out), 0, out->buffer->size);
    attend(scope, in, out, keep_weights);
}

/* Some rows of the gradient of one of the three inputs. */
static gw_matrix gradient_for(const attending *all, size_t input, size_t head, size_t first,
                              size_t rows)
{
    size_t start = 0;
    for (size_t i = 0; i < input; i++)
        start += all->inputs[i]->count;
    gw_axis_view shape = gw_view_around(&all->inputs[input]->layout, -2);
    start += (head * shape.size + first) * shape.inner;
    return gw_matrix_over(gw_element_at(all->out, start), all->out->layout.dtype, rows,
                          shape.inner);
}

static void go_back(attending *all, const block *part)
{
    gw_matrix gradient = rows_for(all, all->gradient, part);
    gw_matrix scores = part->spare; /* their gradient */
    size_t head = part->head;
    gw_multiply(gradient_for(all, VALUES, head, 0, scores.columns), GW_ADDING, 1,
                gw_transposed(part->weights), gradient, &all->status);
    gw_multiply(scores, GW_REPLACING, 1, gradient, gw_transposed(part->values), &all->status);
    for (size_t i = 0; i < scores.rows; i++)
        all->loops->softmax_backward(scores.columns, gw_row_of(scores, i), gw_row_of(scores, i),
                                     gw_row_of(part->weights, i));
    gw_multiply(gradient_for(all, QUERIES, head, part->first_query, scores.rows), GW_ADDING,
                all->scale, scores, part->keys, &all->status);
    gw_multiply(gradient_for(all, KEYS, head, 0, scores.columns), GW_ADDING, all->scale,
                gw_transposed(scores), part->queries, &all->status);
}

void gw_cpu_attention_backward(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    memset(gw_elements(out), 0, out->buffer->size);
    attend(scope, in, out, go_back);
}
