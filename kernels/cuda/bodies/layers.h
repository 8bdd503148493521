/* The layers' bodies, for one floating-point type. See all.h. */

/* Of the item's row. */
#define ROW(field, i) AT(const T, job->field, team.item * job->size + (i))
#define OUT(i) AT(T, job->out, team.item * job->size + (i))

/* It passes over NaN. */
GW_INLINE T TYPED(largest)(const gw_cuda_rows *job, gw_team team, size_t seen)
{
    T largest = -INFINITY;
    SHARE(i, seen)
    {
        T x = ROW(x, i);
        largest = x > largest ? x : largest;
    }
    return (T)team_max_real(team, largest);
}

GW_INLINE double TYPED(sum_of_shares)(const gw_cuda_rows *job, gw_team team, size_t seen, T shift)
{
    T total = 0;
    SHARE(i, seen)
    total += DECAY(ROW(x, i) - shift);
    return team_sum_real(team, total);
}

GW_INLINE void TYPED(softmax)(const gw_cuda_rows *job, gw_team team)
{
    size_t seen = job->causal_rows ? team.item % job->causal_rows + 1 : job->size;
    seen = seen < job->size ? seen : job->size;
    bool allows_zeros = job->sharing == GW_CUDA_SHARES_OR_ZEROS;
    T shift = TYPED(largest)(job, team, seen);
    shift = allows_zeros && shift == -INFINITY ? 0 : shift;
    double total = TYPED(sum_of_shares)(job, team, seen, shift);
    if (job->sharing == GW_CUDA_LOG_SHARES) {
        const T log_total = (T)log(total);
        SHARE(i, job->size)
        OUT(i) = ROW(x, i) - shift - log_total;
        return;
    }
    const T scale = (T)(allows_zeros && total == 0 ? 0 : 1 / total);
    SHARE(i, job->size)
    OUT(i) = i < seen ? DECAY(ROW(x, i) - shift) * scale : 0;
}

/* x is the softmax. */
GW_INLINE void TYPED(softmax_backward)(const gw_cuda_rows *job, gw_team team)
{
    T own = 0;
    SHARE(i, job->size)
    own += ROW(gradient, i) * ROW(x, i);
    const T mean = (T)team_sum_real(team, own);
    SHARE(i, job->size)
    OUT(i) = ROW(x, i) * (ROW(gradient, i) - mean);
}

GW_INLINE void TYPED(row_losses)(const gw_cuda_rows *job, gw_team team)
{
    int64_t label = AT(const int64_t, job->labels, team.item);
    double loss = 0;
    if (label != job->ignored) {
        const T shift = TYPED(largest)(job, team, job->size);
        loss = log(TYPED(sum_of_shares)(job, team, job->size, shift)) -
               ((double)ROW(x, (size_t)label) - shift);
    }
    if (!team.lane)
        AT(T, job->out, team.item) = (T)loss;
}

GW_INLINE void TYPED(row_losses_backward)(const gw_cuda_rows *job, gw_team team)
{
    int64_t label = AT(const int64_t, job->labels, team.item);
    if (label == job->ignored) {
        SHARE(i, job->size)
        OUT(i) = 0;
        return;
    }
    const T gradient = AT(const T, job->gradient, team.item);
    const T shift = TYPED(largest)(job, team, job->size);
    const T scale = (T)(gradient / TYPED(sum_of_shares)(job, team, job->size, shift));
    SHARE(i, job->size)
    OUT(i) = DECAY(ROW(x, i) - shift) * scale - (i == (size_t)label ? gradient : 0);
}

/* Gives the mean, and returns 1 over the deviation. */
GW_INLINE T TYPED(moments)(const gw_cuda_rows *job, gw_team team, T *mean)
{
    T own = 0;
    SHARE(i, job->size)
    own += ROW(x, i);
    const T centre = *mean = (T)(team_sum_real(team, own) / (double)job->size);
    own = 0;
    SHARE(i, job->size)
    own += (ROW(x, i) - centre) * (ROW(x, i) - centre);
    return (T)(1 / sqrt(team_sum_real(team, own) / (double)job->size + job->epsilon));
}

GW_INLINE T TYPED(weighted)(const gw_cuda_rows *job, size_t i, T x)
{
    return job->weight ? x * AT(const T, job->weight, i) : x;
}

GW_INLINE void TYPED(layer_norm)(const gw_cuda_rows *job, gw_team team)
{
    T mean;
    const T scale = TYPED(moments)(job, team, &mean);
    SHARE(i, job->size)
    {
        T scaled = TYPED(weighted)(job, i, (ROW(x, i) - mean) * scale);
        OUT(i) = job->bias ? scaled + AT(const T, job->bias, i) : scaled;
    }
}

GW_INLINE void TYPED(layer_norm_backward)(const gw_cuda_rows *job, gw_team team)
{
    T mean;
    const T scale = TYPED(moments)(job, team, &mean);
    T total = 0;
    T along = 0;
    SHARE(i, job->size)
    {
        T g = TYPED(weighted)(job, i, ROW(gradient, i));
        total += g;
        along += g * (ROW(x, i) - mean);
    }
    const T level = (T)(team_sum_real(team, total) / (double)job->size);
    const T slope = (T)(team_sum_real(team, along) / (double)job->size) * scale * scale;
    SHARE(i, job->size)
    OUT(i) =
        (TYPED(weighted)(job, i, ROW(gradient, i)) - level - (ROW(x, i) - mean) * slope) * scale;
}

GW_INLINE void TYPED(dropout)(const gw_cuda_dropping *job, gw_team team)
{
    const T scale = job->probability < 1 ? (T)(1 / (1 - job->probability)) : 0;
    bool is_dropped = gw_is_dropped(job->seed, (uint32_t)team.item, job->probability);
    AT(T, job->out, team.item) = AT(const T, job->x, team.item) * (is_dropped ? 0 : scale);
}

GW_INLINE void TYPED(bag_sums)(const gw_cuda_bagging *job, gw_team team)
{
    int64_t bag = (int64_t)(team.item / job->width);
    T total = 0;
    for (size_t i = count_below(job->rising, NULL, job->count, bag);
         i < job->count && AT(const int64_t, job->rising, i) == bag; i++) {
        int64_t row = AT(const int64_t, job->indices, i);
        if (row != job->padding)
            total += (job->weights ? TYPED(load)(job->weights, job->dtype, i) : 1) *
                     TYPED(load)(job->table, job->dtype,
                                 (size_t)row * job->width + team.item % job->width);
    }
    TYPED(store)(job->out, job->dtype, team.item, total);
}

#undef ROW
#undef OUT
