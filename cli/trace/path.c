#include "cli/trace/path.h"

#include "proto/rpc/admission.h"

enum { MOVES_FOR_EACH_SPAN = 256 };

const char *const gw_leg_kind_names[GW_LEG_KIND_COUNT] = {[GW_LEG_COMPUTE] = "compute",
                                                          [GW_LEG_QUEUE] = "queue",
                                                          [GW_LEG_WIRE] = "wire",
                                                          [GW_LEG_WAITING] = "waiting"};

static uint64_t thread_of(const gw_span *span)
{
    return (uint64_t)span->node << 32 | span->thread;
}

static void destroy_steps(void *self)
{
    gw_steps *steps = self;
    GW_CLEAR(steps->all);
    GW_CLEAR(steps->path);
    gw_dict_clear(&steps->threads, NULL);
}

static int shortest_first(const void *a, const void *b, void *all)
{
    const gw_span *spans = all;
    gw_time first = gw_span_duration(&spans[*(const uint32_t *)a]);
    gw_time second = gw_span_duration(&spans[*(const uint32_t *)b]);
    return (first > second) - (first < second);
}

static void add_all_of(gw_scope *scope, gw_steps *steps, gw_span_kind kind)
{
    const gw_timeline *timeline = steps->timeline;
    GW_EACH_OF (const gw_span, span, timeline->spans) {
        if (span->kind != kind || (kind == GW_SPAN_LABEL && timeline->kin[span->id].parent))
            continue;
        uint64_t thread = thread_of(span);
        if (!GW_PUSH(steps->all, (uint32_t)span->id) ||
            !gw_dict_put(&steps->threads, GW_KEY_OF(thread), steps))
            gw_scope_no_memory(scope);
    }
}

gw_steps *gw_steps_find(gw_scope *scope, const gw_timeline *timeline)
{
    gw_steps *steps = gw_scope_create(scope, sizeof *steps, destroy_steps);
    if (!steps)
        return NULL;
    steps->timeline = timeline;
    steps->moves_left = MOVES_FOR_EACH_SPAN * timeline->spans.count;
    add_all_of(scope, steps, GW_SPAN_STEP);
    if (!steps->all.count)
        add_all_of(scope, steps, GW_SPAN_LABEL);
    if (steps->all.count)
        qsort_r(steps->all.items, steps->all.count, sizeof(uint32_t), shortest_first,
                timeline->spans.items);
    return gw_ok(scope) ? steps : NULL;
}

/* It is at the time `now` on a thread, in the span `within`, and `previous` is the last child of
 * that to have ended. Either may be 0. */
typedef struct walk {
    gw_scope *scope;
    gw_steps *steps;
    const gw_span *spans;
    const gw_kin *kin;
    gw_time now, beginning;
    uint32_t track, trainer, within, previous;
    size_t descents; /* into spans that had ended before the walk came to this thread */
} walk;

static void go_back_to(walk *self, gw_time time, gw_leg_kind kind, uint32_t span, uint32_t track)
{
    time = time > self->beginning ? time : self->beginning;
    if (time >= self->now)
        return;
    if (!GW_PUSH(self->steps->path,
                 (gw_leg){time, self->now - time, span, track, self->trainer, kind}))
        gw_scope_no_memory(self->scope);
    self->now = time;
}

static void come_to_end_of(walk *self, const gw_span *span)
{
    const gw_kin *kin = &self->kin[span->id];
    uint64_t thread = thread_of(span);
    self->track = span->node;
    self->within = kin->is_loose ? kin->parent : (uint32_t)span->id;
    self->previous = kin->is_loose ? kin->previous : kin->last_child;
    self->descents = 0;
    if (gw_dict_get(&self->steps->threads, GW_KEY_OF(thread)))
        self->trainer = span->node;
}

static void cross_to_cause(walk *self, const gw_span *effect)
{
    const gw_span *cause = &self->spans[effect->cause];
    bool is_remote = cause->node != effect->node;
    go_back_to(self, is_remote ? effect->arrived : cause->end, GW_LEG_QUEUE, (uint32_t)effect->id,
               effect->node);
    go_back_to(self, cause->end, GW_LEG_WIRE, (uint32_t)cause->id, effect->node);
    come_to_end_of(self, cause);
}

/* Whoever held the room is not what the call waited for, any more than with a thread. */
static bool is_for_room(const walk *self, const gw_span *wait)
{
    return strcmp(gw_span_name(self->steps->timeline, wait->origin), GW_ADMIT) == 0;
}

static void pass_wait(walk *self, const gw_span *wait)
{
    uint32_t id = (uint32_t)wait->id;
    if (is_for_room(self, wait))
        go_back_to(self, wait->start, GW_LEG_QUEUE, self->within, wait->peer);
    else if (!wait->cause)
        go_back_to(self, wait->start, GW_LEG_WAITING, id, wait->peer ? wait->peer : wait->node);
    else if (wait->arrived <= wait->start)
        go_back_to(self, wait->start, GW_LEG_COMPUTE, id, wait->node);
    else {
        cross_to_cause(self, wait);
        return;
    }
    self->previous = self->kin[id].previous;
}

static void enter_previous(walk *self)
{
    const gw_span *span = &self->spans[self->previous];
    go_back_to(self, span->end, GW_LEG_COMPUTE, self->within, self->track);
    if (span->kind == GW_SPAN_WAIT) {
        pass_wait(self, span);
        return;
    }
    self->within = self->previous;
    self->previous = self->kin[self->within].last_child;
    self->descents++;
}

/* A thread may run another's function in the midst of its own work, which then goes on before it.
 */
static void leave_by_start(walk *self)
{
    const gw_span *span = &self->spans[self->within];
    const gw_kin *kin = &self->kin[self->within];
    go_back_to(self, span->start, GW_LEG_COMPUTE, self->within, self->track);
    bool is_task = span->kind == GW_SPAN_SERVE || span->kind == GW_SPAN_CONTINUATION;
    uint64_t thread = thread_of(span);
    bool led_here =
        !self->descents || (!kin->parent && !gw_dict_get(&self->steps->threads, GW_KEY_OF(thread)));
    if (led_here && span->cause && (is_task || span->kind == GW_SPAN_REPLY)) {
        cross_to_cause(self, span);
    } else if (led_here && is_task) {
        go_back_to(self, self->beginning, GW_LEG_WAITING, self->within,
                   span->peer ? span->peer : span->node);
    } else {
        self->descents -= self->descents > 0;
        self->previous = kin->previous;
        self->within = kin->parent;
    }
}

static void reverse(gw_legs *legs)
{
    for (size_t i = 0; i < legs->count / 2; i++) {
        gw_leg first = legs->items[i];
        legs->items[i] = legs->items[legs->count - 1 - i];
        legs->items[legs->count - 1 - i] = first;
    }
}

const gw_legs *gw_critical_path(gw_scope *scope, gw_steps *steps, uint32_t step)
{
    const gw_timeline *timeline = steps->timeline;
    const gw_span *span = &timeline->spans.items[step];
    walk self = {scope,     steps,       timeline->spans.items, timeline->kin,
                 span->end, span->start, .trainer = span->node};
    steps->path.count = 0;
    come_to_end_of(&self, span);
    while (self.now > self.beginning && gw_ok(scope)) {
        if (!steps->moves_left)
            gw_fail(scope, GW_ERR_LIMIT,
                    "its spans cause each other in circles, or thousands of "
                    "its steps overlap");
        else if (steps->moves_left--, self.previous)
            enter_previous(&self);
        else if (self.within)
            leave_by_start(&self);
        else
            go_back_to(&self, self.beginning, GW_LEG_COMPUTE, 0, self.track);
    }
    reverse(&steps->path);
    return &steps->path;
}
