/* The optimizers' bodies, for one floating-point type. See all.h. */

#include "kernels/update_loops.h"

GW_INLINE size_t TYPED(row_of)(const gw_update *all, size_t row)
{
    return all->indices ? (size_t)AT(const int64_t, all->indices, row) : row;
}

GW_INLINE void TYPED(update)(const gw_cuda_updating *job, gw_team team)
{
    gw_update one = job->update;
    size_t place = team.item;
    if (one.indices)
        place = TYPED(row_of)(&one, team.item / one.width) * one.width + team.item % one.width;
    one.settings = &job->settings;
    one.gradient = &AT(const T, one.gradient, team.item);
    one.weights = &AT(const T, one.weights, place);
    one.new_weights = &AT(T, one.new_weights, place);
    for (size_t kind = 0; kind < GW_STATE_KINDS; kind++)
        one.state[kind] = one.state[kind] ? &AT(T, one.state[kind], place) : NULL;
    switch (job->settings.algorithm) {
    case GW_ALGORITHM_SGD:
        TYPED(sgd)(1, &one);
        break;
    case GW_ALGORITHM_RMSPROP:
        TYPED(rmsprop)(1, &one);
        break;
    case GW_ALGORITHM_ADAGRAD:
        TYPED(adagrad)(1, &one);
        break;
    case GW_ALGORITHM_FTRL:
        TYPED(ftrl)(1, &one);
        break;
    default:
        TYPED(adam)(1, &one);
    }
}

/* Row-wise Adagrad. */
GW_INLINE void TYPED(update_rows)(const gw_cuda_updating *job, gw_team team)
{
#define WEIGHT(i) AT(const T, all->weights, row * all->width + (i))
#define SLOPE(i) (AT(const T, all->gradient, team.item * all->width + (i)) + decay * WEIGHT(i))
    const gw_update *all = &job->update;
    const size_t row = TYPED(row_of)(all, team.item);
    const T decay = (T)all->decay;
    T square = AT(const T, all->state[GW_STATE_SQUARES], row); /* before any lane can write it */
    T own = 0;
    SHARE(i, all->width)
    own += SLOPE(i) * SLOPE(i);
    square += (T)(team_sum_real(team, own) / (double)all->width);
    const T rate = (T)all->rate / (SQRT(square) + (T)all->epsilon);
    SHARE(i, all->width)
    AT(T, all->new_weights, row * all->width + i) = WEIGHT(i) - rate * SLOPE(i);
    if (!team.lane)
        AT(T, all->state[GW_STATE_SQUARES], row) = square;
#undef WEIGHT
#undef SLOPE
}
