#include "cli/trace/stragglers.h"

enum { LEAST_STEPS = 3 }; /* a first step, which is slow for all, proves nothing */

static gw_time overlap(const gw_leg *leg, const gw_span *wait)
{
    gw_time start = leg->start > wait->start ? leg->start : wait->start;
    gw_time shared = gw_earlier(leg->start + leg->duration, wait->end) - start;
    return shared > 0 ? shared : 0;
}

/* The spans after a step's are those of its thread, in the order of time, as its legs are. */
static void charge_delays(const gw_timeline *timeline, const gw_span *step, const gw_legs *path,
                          double *delays)
{
    const gw_span *after_last = timeline->spans.items + timeline->spans.count;
    size_t first = 0;
    for (const gw_span *wait = step + 1; wait < after_last && wait->node == step->node &&
                                         wait->thread == step->thread && wait->start < step->end;
         wait++) {
        if (wait->kind != GW_SPAN_WAIT)
            continue;
        while (first + 1 < path->count && path->items[first + 1].start <= wait->start)
            first++;
        for (size_t i = first; i < path->count && path->items[i].start < wait->end; i++) {
            if (path->items[i].trainer != step->node)
                delays[path->items[i].trainer] += (double)overlap(&path->items[i], wait);
        }
    }
}

static void measure_steps(gw_scope *scope, const gw_steps *steps, gw_trainer *trainers)
{
    const gw_span *spans = steps->timeline->spans.items;
    size_t *seen = gw_scope_allocate(scope, steps->timeline->tracks.count, sizeof *seen);
    GW_EACH_OF (const uint32_t, step, steps->all)
        trainers[spans[*step].node].steps++;
    for (size_t i = 0; seen && i < steps->all.count; i++) {
        const gw_span *step = &spans[steps->all.items[i]];
        gw_trainer *trainer = &trainers[step->node];
        trainer->slowest = gw_span_duration(step);
        if (seen[step->node]++ == (trainer->steps - 1) / 2)
            trainer->median = trainer->slowest;
        if (trainer->steps >= LEAST_STEPS &&
            (!trainer->warm_up || step->start < trainer->warm_up->start))
            trainer->warm_up = step;
    }
}

static size_t warm_steps(const gw_trainer *trainer)
{
    return trainer->steps - (trainer->warm_up != NULL);
}

/* Equals take turns at being last, so a straggler must stand out from the rest. */
static void judge(gw_trainer *trainers, size_t tracks)
{
    double count = 0;
    double medians = 0;
    double delays = 0;
    for (size_t i = 0; i < tracks; i++) {
        if (trainers[i].steps < LEAST_STEPS)
            continue;
        count++;
        medians += (double)trainers[i].median;
        delays += (double)trainers[i].delay;
    }
    for (size_t i = 0; count > 1 && i < tracks; i++) {
        gw_trainer *each = &trainers[i];
        if (each->steps < LEAST_STEPS)
            continue;
        double usual_step = (medians - (double)each->median) / (count - 1);
        double usual_delay = (delays - (double)each->delay) / (count - 1);
        each->holds_others_up =
            (double)each->delay > usual_step / 4 && (double)each->delay > 3 * usual_delay;
        each->is_slow = (double)each->median > 1.5 * usual_step;
    }
    /* The steps of one that is held up are long through no fault of its own. */
    for (size_t i = 0; i < tracks; i++) {
        for (size_t k = 0; trainers[i].holds_others_up && k < tracks; k++)
            trainers[k].is_slow = false;
    }
}

const gw_trainer *gw_compare_trainers(gw_scope *scope, gw_steps *steps)
{
    const gw_timeline *timeline = steps->timeline;
    size_t tracks = timeline->tracks.count;
    gw_trainer *trainers = gw_scope_allocate(scope, tracks, sizeof *trainers);
    double *delays = gw_scope_allocate(scope, tracks, sizeof *delays);
    if (!trainers || !delays)
        return NULL;
    measure_steps(scope, steps, trainers);
    size_t counted = 0;
    GW_EACH_OF (const uint32_t, index, steps->all) {
        const gw_span *step = &timeline->spans.items[*index];
        if (step == trainers[step->node].warm_up)
            continue;
        counted++;
        if (gw_ok(scope) && trainers[step->node].steps < steps->all.count)
            charge_delays(timeline, step, gw_critical_path(scope, steps, *index), delays);
    }
    for (size_t i = 0; i < tracks; i++) {
        size_t of_others = counted - warm_steps(&trainers[i]);
        if (of_others)
            trainers[i].delay = (gw_time)(delays[i] / (double)of_others);
    }
    judge(trainers, tracks);
    return gw_ok(scope) ? trainers : NULL;
}
