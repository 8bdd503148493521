/* The bodies that are the same for every type. See all.h. */
#pragma once

/* An item goes to its place in its own run, plus those of the next run that come before it. */
GW_INLINE void merge(const gw_cuda_ordering *job, gw_team team)
{
    gw_cuda_ranked own = AT(const gw_cuda_ranked, job->x, team.item);
    size_t index = team.item % job->size;
    size_t line = team.item - index;
    size_t pair = index - index % (2 * job->run);
    bool is_second = index - pair >= job->run;
    size_t other = is_second ? pair : pair + job->run;
    size_t low = other;
    for (size_t high = other + job->run < job->size ? other + job->run : job->size; low < high;) {
        size_t middle = low + (high - low) / 2;
        int64_t key = AT(const gw_cuda_ranked, job->x, line + middle).key;
        if (key < own.key || (is_second && key == own.key))
            low = middle + 1;
        else
            high = middle;
    }
    AT(gw_cuda_ranked, job->out, line + pair + index % job->run + (low - other)) = own;
}

GW_INLINE void end_sort(const gw_cuda_ordering *job, gw_team team)
{
    size_t start = start_of_line(team.item / job->size, job->size, job->inner);
    AT(int64_t, job->out, start + team.item % job->size * job->inner) =
        AT(const gw_cuda_ranked, job->x, team.item).index;
}

GW_INLINE double survey_term(const gw_cuda_surveying *job, size_t tensor, size_t place)
{
    if (job->question == GW_CUDA_BAD_INDICES) {
        int64_t index = AT(const int64_t, job->tensors[tensor].first, place);
        return (uint64_t)index >= job->size && !(job->excuses && index == job->excused);
    }
    double x = load_f64(job->tensors[tensor].first, job->tensors[tensor].dtype, place);
    return job->question == GW_CUDA_SQUARES ? x * x : x * 0 != 0;
}

GW_INLINE void survey(const gw_cuda_surveying *job, gw_team team)
{
    size_t tensor = team.item / job->pieces;
    double total = 0;
    for (size_t place = team.item % job->pieces * team.lanes + team.lane;
         place < job->tensors[tensor].count; place += job->pieces * team.lanes)
        total += survey_term(job, tensor, place);
    total = team_sum_real(team, total);
    if (!team.lane)
        AT(double, job->totals, team.item) = total;
}

GW_INLINE void pick(const gw_cuda_picking *job, gw_team team)
{
    int64_t place = 0;
    int64_t index_place = 0;
    for (size_t axis = job->rank, rest = team.item; axis-- > 0; rest /= (size_t)job->dims[axis]) {
        int64_t position = (int64_t)(rest % (size_t)job->dims[axis]);
        place += position * job->whole_strides[axis];
        index_place += position * job->index_strides[axis];
    }
    place += AT(const int64_t, job->indices, index_place) * job->axis_stride;
    if (!job->whole)
        AT(int64_t, job->part, team.item) = place;
    else if (job->element_size == sizeof(uint64_t))
        AT(uint64_t, job->part, team.item) = AT(const uint64_t, job->whole, place);
    else if (job->element_size == sizeof(uint32_t))
        AT(uint32_t, job->part, team.item) = AT(const uint32_t, job->whole, place);
    else if (job->element_size == sizeof(uint16_t))
        AT(uint16_t, job->part, team.item) = AT(const uint16_t, job->whole, place);
    else
        AT(uint8_t, job->part, team.item) = AT(const uint8_t, job->whole, place);
}

/* Without offsets, each bag has `width` indices. */
GW_INLINE void bag_numbers(const gw_cuda_bagging *job, gw_team team)
{
    size_t bag = job->rising
                     ? count_below(job->rising, NULL, job->count, (int64_t)team.item + 1) - 1
                     : team.item / job->width;
    AT(int64_t, job->out, team.item) = (int64_t)bag;
}
