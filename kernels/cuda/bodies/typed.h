/* The bodies that every type has. See all.h. */

#define IF_ANY(...) __VA_ARGS__
#define IF_TEST(...) __VA_ARGS__
#if IS_REAL
#define IF_REAL(...) __VA_ARGS__
#define NARROWED(type, x, low, high) (type) gw_saturate(x, low, high)
#define TOTAL double
#define TEAM_SUM team_sum_real
#define ORDER_KEY gw_order_key
#else
#define IF_REAL(...)
#define NARROWED(type, x, low, high) (type)(x)
#define TOTAL int64_t
#define TEAM_SUM team_sum_integer
#define ORDER_KEY
#endif

GW_INLINE T TYPED(load)(const void *first, gw_dtype dtype, size_t index)
{
    switch (dtype) {
#if IS_REAL /* or else no operand is */
    case GW_F32:
        return (T)AT(const float, first, index);
    case GW_F64:
        return (T)AT(const double, first, index);
    case GW_F16:
        return (T)gw_from_f16(AT(const uint16_t, first, index));
    case GW_BF16:
        return (T)gw_from_bf16(AT(const uint16_t, first, index));
#endif
    case GW_I64:
        return (T)AT(const int64_t, first, index);
    case GW_I32:
        return (T)AT(const int32_t, first, index);
    case GW_U8:
        return (T)AT(const uint8_t, first, index);
    default:
        return (T)(AT(const uint8_t, first, index) != 0);
    }
}

GW_INLINE void TYPED(store)(void *first, gw_dtype dtype, size_t index, T x)
{
    switch (dtype) {
    case GW_F32:
        AT(float, first, index) = (float)x;
        break;
    case GW_F64:
        AT(double, first, index) = (double)x;
        break;
    case GW_F16:
        AT(uint16_t, first, index) = gw_to_f16((float)x);
        break;
    case GW_BF16:
        AT(uint16_t, first, index) = gw_to_bf16((float)x);
        break;
    case GW_I64:
        AT(int64_t, first, index) = NARROWED(int64_t, x, INT64_MIN, INT64_MAX);
        break;
    case GW_I32:
        AT(int32_t, first, index) = NARROWED(int32_t, x, INT32_MIN, INT32_MAX);
        break;
    case GW_U8:
        AT(uint8_t, first, index) = NARROWED(uint8_t, x, 0, UINT8_MAX);
        break;
    default:
        AT(uint8_t, first, index) = x != 0;
    }
}

GW_INLINE T TYPED(operand)(const gw_cuda_strand *strand, size_t place)
{
    if (strand->first)
        return TYPED(load)(strand->first, strand->dtype, place);
    return strand->dtype == GW_F64 ? (T)strand->real : (T)strand->integer;
}

#define MAP_CASE(name, signature, types, formula)                                                  \
    IF_##types(case GW_OP_##name : return (T)(formula);)

GW_INLINE T TYPED(formula)(gw_op op, T a, T b, T c)
{
    switch (op) {
        GW_OPS(MAP_CASE, GW_SKIP, GW_SKIP, GW_SKIP)
    default:
        return 0;
    }
}

GW_INLINE void TYPED(map)(const gw_cuda_mapping *job, gw_team team)
{
    const gw_walk *walk = &job->walk;
    size_t places[GW_WALK_STRANDS] = {0};
    for (size_t axis = 0, rest = team.item; axis < walk->rank; axis++) {
        size_t outer = axis + 1 < walk->rank ? rest / (size_t)walk->dims[axis] : 0;
        for (size_t k = 0; k < GW_WALK_STRANDS; k++)
            places[k] += (rest - outer * (size_t)walk->dims[axis]) * (size_t)walk->strides[k][axis];
        rest = outer;
    }
    const gw_cuda_strand *strands = job->strands;
    T result = TYPED(formula)(job->op, TYPED(operand)(&strands[0], places[0]),
                              TYPED(operand)(&strands[1], places[1]),
                              TYPED(operand)(&strands[2], places[2]));
    TYPED(store)
    (strands[GW_WALK_OUT].first, strands[GW_WALK_OUT].dtype, places[GW_WALK_OUT], result);
}

/* Gives where the item's piece starts in x, and returns its length. */
GW_INLINE size_t TYPED(find_piece)(const gw_cuda_summing *job, size_t item, size_t *start)
{
    size_t outer = item / job->inner / job->pieces;
    size_t first = item / job->inner % job->pieces * job->piece_size;
    *start = (outer * job->size + first) * job->inner + item % job->inner;
    return job->size - first < job->piece_size ? job->size - first : job->piece_size;
}

GW_INLINE void TYPED(sum)(const gw_cuda_summing *job, gw_team team)
{
    size_t start;
    size_t length = TYPED(find_piece)(job, team.item, &start);
    TOTAL total = 0;
    SHARE(i, length)
    total += AT(const T, job->x, start + i * job->inner);
    total = TEAM_SUM(team, total);
    if (!team.lane && job->out_dtype == GW_F32)
        AT(float, job->out, team.item) = (float)total;
    else if (!team.lane)
        AT(TOTAL, job->out, team.item) = total;
}

GW_INLINE void TYPED(cumsum)(const gw_cuda_summing *job, gw_team team)
{
    size_t start;
    size_t length = TYPED(find_piece)(job, team.item, &start);
    size_t piece = team.item / job->inner % job->pieces;
    size_t first_total = team.item - piece * job->inner;
    size_t end = job->is_reversed ? job->pieces : piece;
    TOTAL total = 0;
    for (size_t other = job->is_reversed ? piece + 1 : 0; other < end; other++)
        total += AT(const TOTAL, job->totals, first_total + other * job->inner);
    for (size_t i = 0; i < length; i++) {
        size_t place = start + (job->is_reversed ? length - 1 - i : i) * job->inner;
        total += AT(const T, job->x, place);
        AT(T, job->out, place) = (T)total;
    }
}

/* An item is a line. */
GW_INLINE void TYPED(argmax)(const gw_cuda_ordering *job, gw_team team)
{
    size_t start = start_of_line(team.item, job->size, job->inner);
    int64_t best = INT64_MIN;
    int64_t place = INT64_MAX;
    SHARE(i, job->size)
    {
        int64_t key = ORDER_KEY(AT(const T, job->x, start + i * job->inner));
        if (key > best || i == team.lane) {
            best = key;
            place = (int64_t)i;
        }
    }
    place = team_max_integer(team, best) == best ? place : INT64_MAX;
    place = -team_max_integer(team, -place);
    if (!team.lane)
        AT(int64_t, job->out, team.item) = place;
}

GW_INLINE void TYPED(begin_sort)(const gw_cuda_ordering *job, gw_team team)
{
    size_t index = team.item % job->size;
    size_t start = start_of_line(team.item / job->size, job->size, job->inner);
    int64_t key = ORDER_KEY(AT(const T, job->x, start + index * job->inner));
    gw_cuda_ranked ranked = {job->is_descending ? ~key : key, (int64_t)index};
    AT(gw_cuda_ranked, job->out, team.item) = ranked;
}

/* Each sum is one lane's, in the order of the indices. Atomics would give other bits each time. */
GW_INLINE void TYPED(add_up)(const gw_cuda_adding_up *job, gw_team team)
{
    int64_t row = (int64_t)(team.item / job->inner % job->size);
    size_t start = team.item / job->inner / job->size * job->count * job->inner;
    T total = 0;
    for (size_t i = count_below(job->indices, job->order, job->count, row); i < job->count; i++) {
        size_t from = (size_t)AT(const int64_t, job->order, i);
        if (AT(const int64_t, job->indices, from) != row)
            break;
        total += AT(const T, job->part, start + from * job->inner + team.item % job->inner);
    }
    AT(T, job->out, team.item) = total;
}

#if IS_REAL
#include "kernels/cuda/bodies/layers.h"
#include "kernels/cuda/bodies/update.h"
#endif

#undef IF_REAL
#undef NARROWED
#undef TOTAL
#undef TEAM_SUM
#undef ORDER_KEY
#undef T
#undef TYPED
#undef IS_REAL
