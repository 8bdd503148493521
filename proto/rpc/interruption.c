#include "proto/rpc/interruption.h"

#include "base/thread.h"

/* What was interrupted may have more waits to come. Those that tidy up are quick, and get through.
 */
enum { AFTERWARDS_MS = 10 };

static _Thread_local struct {
    bool (*check)(void *data);
    void *data;
    bool has_fired;
} interrupter;

void gw_interrupt_waits(bool (*is_interrupted)(void *data), void *data)
{
    interrupter.check = is_interrupted;
    interrupter.data = data;
    interrupter.has_fired = false;
}

gw_time gw_next_pause(gw_time deadline)
{
    if (!interrupter.check)
        return deadline;
    return gw_earlier(
        deadline, gw_later_by(gw_rough_now(), interrupter.has_fired ? AFTERWARDS_MS : GW_TICK_MS));
}

bool gw_thread_is_interrupted(gw_error *error)
{
    bool fires = interrupter.check && interrupter.check(interrupter.data);
    interrupter.has_fired = fires;
    if (fires)
        gw_error_set(error, GW_ERR_CANCELLED, "the wait was interrupted");
    return fires;
}

bool gw_is_interrupted(gw_node *node, gw_error *error)
{
    if (!interrupter.check)
        return false;
    pthread_mutex_unlock(&node->lock);
    bool fires = gw_thread_is_interrupted(error);
    pthread_mutex_lock(&node->lock);
    return fires;
}

bool gw_await_change(gw_node *node, gw_time deadline, gw_error *error)
{
    gw_time pause = gw_next_pause(deadline);
    return gw_condition_wait(&node->changed, &node->lock, pause) ||
           (pause < deadline && !gw_is_interrupted(node, error));
}
