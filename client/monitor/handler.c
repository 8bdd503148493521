/* Gives a program's own handler the node's metrics, from a thread of its own. */
#include "base/thread.h"
#include "client/monitor/metrics.h"

#include <gradwire/monitor.h>
#include <inttypes.h>

typedef struct watch {
    gw_node *node;
    int64_t every_ms;
    gw_metrics_handler *handler;
    void *data;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool has_thread, is_ending;
} watch;

static void report(const watch *self)
{
    gw_scope *scope = gw_scope_begin(self->node, NULL);
    gw_survey survey = gw_take_survey(scope, false);
    gw_value *samples = survey.count && survey.items->status ? gw_metrics_of(scope, survey) : NULL;
    if (samples)
        self->handler(scope, samples, self->data);
    if (gw_scope_end(scope) != GW_OK)
        gw_log_at(&self->node->log, GW_LOG_WARNING, "the metrics handler failed: %s",
                  gw_last_error());
}

static void *run(void *argument)
{
    watch *self = argument;
    for (bool is_last = false; !is_last;) {
        gw_time due = gw_deadline_after(self->every_ms);
        pthread_mutex_lock(&self->lock);
        while (!self->is_ending && gw_condition_wait(&self->changed, &self->lock, due))
            continue;
        is_last = self->is_ending;
        pthread_mutex_unlock(&self->lock);
        report(self);
    }
    return NULL;
}

static void end_watch(gw_scope *scope, void *argument)
{
    (void)scope;
    watch *self = argument;
    pthread_mutex_lock(&self->lock);
    self->is_ending = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    if (self->has_thread)
        pthread_join(self->thread, NULL);
}

void gw_watch_metrics(gw_scope *scope, int64_t every_ms, gw_metrics_handler *handler, void *data)
{
    if (!handler)
        gw_fail(scope, GW_ERR_INVALID, "the metrics handler is NULL");
    if (every_ms < 1)
        gw_fail(scope, GW_ERR_INVALID, "metrics cannot come every %" PRId64 " ms", every_ms);
    watch *self = gw_node_of(scope) ? gw_scope_allocate(scope, 1, sizeof *self) : NULL;
    if (!self || !gw_scope_at_end(scope, end_watch, self))
        return;
    *self = (watch){scope->node, every_ms, handler, .data = data};
    if (!(self->has_thread = gw_thread_start(&self->thread, run, self)))
        gw_fail(scope, GW_ERR_LIMIT, "no thread can be started for the metrics handler");
}
