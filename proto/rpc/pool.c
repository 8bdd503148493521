#include "proto/rpc/pool.h"

#include "base/descriptor.h"
#include "base/thread.h"
#include "proto/rpc/interruption.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

enum {
    LEAST_CAPACITY = 16,
    PROMPT_MESSAGES = 2, /* from the last task in the queue; those of the others share frames */
    LONGEST_QUICK_TASK = 25 * GW_MICROSECOND,
    LONGEST_QUICK_TURN = 400 * GW_MICROSECOND, /* where a second thread would only wait */
    SLOW_RUN = 4,                              /* it outweighs this many quick ones */
    MOST_SLOWNESS = 3 * SLOW_RUN,
};

static _Thread_local gw_task *current_task;
static _Thread_local const gw_node *current_node;

static gw_task_queue *next_queue(gw_pool *pool)
{
    if (!STAILQ_EMPTY(&pool->first))
        return &pool->first;
    return STAILQ_EMPTY(&pool->later) ? NULL : &pool->later;
}

/* Whether a thread that is awake will come to the queues in a moment. */
static bool is_attended(const gw_node *node)
{
    return node->pool.quick_task || (node->driver.is_present && !node->driver.awaits);
}

void gw_pool_wake(gw_node *node)
{
    gw_pool *pool = &node->pool;
    if (!pool->has_started || !next_queue(pool) || pool->running >= pool->capacity)
        return;
    if (!is_attended(node))
        eventfd_write(pool->wakeup, 1);
    else if (!pool->quick_task)
        gw_link_wake(node->link);
}

void gw_pool_enqueue(gw_node *node, gw_task *task)
{
    gw_pool *pool = &node->pool;
    gw_task_queue *queue = task->type->goes_first || task->has_worked ? &pool->first : &pool->later;
    STAILQ_INSERT_TAIL(queue, task, in_queue);
    pool->queued++;
    /* The driver sees to the queues when it has read all that came. */
    if (!gw_driver_is_this_thread(&node->driver))
        gw_pool_wake(node);
}

bool gw_pool_has_work(gw_node *node)
{
    gw_pool *pool = &node->pool;
    if (!next_queue(pool) || node->stage == GW_NODE_OVER) /* then tasks only fail, which is quick */
        return next_queue(pool) != NULL;
    bool can_leave_one_idle = pool->threads.count > pool->busy + 1 || !pool->is_short_of_threads;
    return node->self && !pool->quick_task && pool->running < pool->capacity &&
           (can_leave_one_idle || !pool->running);
}

gw_task *gw_pool_current_task(const gw_node *node)
{
    return current_node == node ? current_task : NULL;
}

static void *serve(void *argument);

static bool add_thread(gw_node *node)
{
    gw_pool *pool = &node->pool;
    bool added = !pool->is_stopping && pool->threads.count < GW_MOST_THREADS &&
                 GW_RESERVE(pool->threads, 1) &&
                 gw_thread_start(&pool->threads.items[pool->threads.count], serve, node);
    pool->threads.count += added;
    return added;
}

/* One slow run proves little, since any thread can lose its core for a while. Of tasks that take
 * turns, one quick run proves a lot: side by side, most are slow only by waiting for each other. */
static void note_pace(gw_pace *pace, gw_time duration)
{
    gw_time longest = pace->takes_turns ? LONGEST_QUICK_TURN : LONGEST_QUICK_TASK;
    int relief = pace->takes_turns ? MOST_SLOWNESS : 1;
    int slowness = pace->slowness + (duration > longest ? SLOW_RUN : -relief);
    pace->slowness = slowness < 0 ? 0 : slowness > MOST_SLOWNESS ? MOST_SLOWNESS : slowness;
}

static void note_timings(gw_pace *pace, gw_time queued, gw_time ran)
{
    if (!pace->timings && !(pace->timings = calloc(1, sizeof *pace->timings)))
        return;
    gw_histogram_add(&pace->timings->queued, queued);
    gw_histogram_add(&pace->timings->ran, ran);
}

/* `now` is when it starts, and becomes when its work was done. */
static void run(gw_node *node, gw_task *task, gw_time *now)
{
    gw_pool *pool = &node->pool;
    gw_pace *pace = task->pace;
    pool->busy++;
    pool->running++;
    task->started_at = *now;
    if (pace)
        pool->served_at = *now;
    if (pace && pace->slowness <= SLOW_RUN && node->stage != GW_NODE_OVER) {
        pool->quick_task = task;
        gw_driver_lease(node, *now, next_queue(pool) ? 0 : PROMPT_MESSAGES);
    } else if (pool->has_started) {
        gw_driver_arm(node);
        gw_pool_wake(node);
    }
    pthread_mutex_unlock(&node->lock);

    current_task = task;
    current_node = node;
    gw_time began = *now;
    gw_time arrived = task->has_worked ? 0 : task->cause.arrived;
    *now = gw_task_run(task);
    current_node = NULL;
    gw_heap_follow_trims();

    pthread_mutex_lock(&node->lock);
    if (pace)
        note_pace(pace, *now - began);
    if (pace && arrived)
        note_timings(pace, began - arrived, *now - began);
    if (pool->quick_task == task)
        pool->quick_task = NULL;
    pool->busy--;
    pool->running--;
    if (node->stage == GW_NODE_CLOSING)
        pthread_cond_broadcast(&node->changed);
}

/* NULL if none can start now. */
static gw_task *take_task(gw_node *node)
{
    gw_pool *pool = &node->pool;
    bool is_over = node->stage == GW_NODE_OVER;
    if (!is_over && is_attended(node)) {
        gw_pool_wake(node);
        return NULL;
    }
    if (!gw_pool_has_work(node))
        return NULL;
    bool leaves_one_idle = is_over || pool->threads.count > pool->busy + 1 || add_thread(node);
    pool->is_short_of_threads = !leaves_one_idle;
    if (!leaves_one_idle && pool->running)
        return NULL; /* a thread will come free */
    gw_task_queue *queue = next_queue(pool);
    gw_task *task = STAILQ_FIRST(queue);
    STAILQ_REMOVE_HEAD(queue, in_queue);
    pool->queued--;
    if (is_over)
        gw_task_interrupt(task, GW_ERR_CLOSED);
    if (!leaves_one_idle && !task->has_worked) /* all are waiting, perhaps for this very task */
        gw_fail(&task->scope, GW_ERR_LIMIT, "all %zu of the node's threads are waiting for calls",
                pool->busy);
    return task;
}

/* Returns whether there were any. It stops early if the link needs a turn. */
static bool run_tasks(gw_node *node)
{
    gw_task *task = take_task(node);
    if (!task)
        return false;
    gw_time began = gw_now();
    for (gw_time now = began; task;
         task = gw_driver_is_overdue(node, now - began) ? NULL : take_task(node))
        run(node, task, &now);
    return true;
}

/* While a quick task runs, its thread sees to the link. */
static bool drive(gw_node *node, bool lingers)
{
    return !node->pool.quick_task && gw_drive_for_work(node, lingers);
}

static void work_while_there_is_any(gw_node *node, bool is_called_to_drive)
{
    bool has_link = is_called_to_drive && drive(node, false);
    do {
        bool has_served = run_tasks(node);
        has_link = (has_link || has_served) && drive(node, has_served);
    } while (has_link);
}

static void *serve(void *argument)
{
    gw_node *node = argument;
    gw_pool *pool = &node->pool;
    pthread_setname_np(pthread_self(), "gradwire");
    pthread_mutex_lock(&node->lock);
    work_while_there_is_any(node, false);
    while (!pool->is_stopping) {
        struct epoll_event event = {0};
        pthread_mutex_unlock(&node->lock);
        gw_heap_rest();
        epoll_wait(pool->epoll, &event, 1, -1);
        pthread_mutex_lock(&node->lock);
        work_while_there_is_any(node, gw_driver_is_called_for(node, event.data.ptr));
    }
    eventfd_write(pool->wakeup, 1); /* each thread that ends wakes the next */
    pthread_mutex_unlock(&node->lock);
    return NULL;
}

void gw_pool_init(gw_pool *pool)
{
    STAILQ_INIT(&pool->first);
    STAILQ_INIT(&pool->later);
}

bool gw_pool_start(gw_node *node, gw_error *error)
{
    gw_pool *pool = &node->pool;
    size_t by_cores = 2 * (size_t)gw_core_count();
    pool->capacity = by_cores > LEAST_CAPACITY ? by_cores : LEAST_CAPACITY;
    if (pool->capacity < node->settings.functions_at_once)
        pool->capacity = node->settings.functions_at_once;
    pool->epoll = epoll_create1(EPOLL_CLOEXEC);
    pool->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pool->has_started = true;
    node->driver.timer = -1;
    /* Each write is an edge that wakes one thread, so the count is never read. */
    struct epoll_event on_write = {.events = EPOLLIN | EPOLLET};
    return (pool->epoll >= 0 && pool->wakeup >= 0 &&
            epoll_ctl(pool->epoll, EPOLL_CTL_ADD, pool->wakeup, &on_write) == 0 &&
            gw_driver_start(node) && add_thread(node)) ||
           gw_error_set(error, GW_ERR_IO, "cannot start the node's threads: %s", strerror(errno));
}

void gw_pool_stop(gw_node *node)
{
    gw_pool *pool = &node->pool;
    pthread_mutex_lock(&node->lock);
    pool->is_stopping = true;
    if (pool->has_started)
        eventfd_write(pool->wakeup, 1);
    pthread_mutex_unlock(&node->lock);
    for (size_t i = 0; i < pool->threads.count; i++)
        pthread_join(pool->threads.items[i], NULL);

    pthread_mutex_lock(&node->lock);
    while (node->driver.is_present ||
           node->visitors) /* the program's threads, whose calls have failed */
        pthread_cond_wait(&node->changed, &node->lock);
    bool had_started = pool->has_started;
    pool->has_started = false;
    run_tasks(node);
    pthread_mutex_unlock(&node->lock);
    GW_CLEAR(pool->threads);
    if (had_started) {
        gw_descriptor_close(&pool->epoll);
        gw_descriptor_close(&pool->wakeup);
        gw_driver_stop(node);
    }
}

void gw_pool_await(gw_node *node, gw_latch *latch, gw_time deadline, const gw_scope *waiter,
                   gw_error *error)
{
    gw_pool *pool = &node->pool;
    gw_task *task = gw_pool_current_task(node);
    bool is_its_own = task && waiter && !memcmp(&waiter->task, &task->scope.task, sizeof(gw_id));
    const gw_task *interruptible = is_its_own ? task : NULL;
    if (latch->is_open)
        return;
    if (task && deadline) {
        task->awaited = latch;
        pool->running--;
        if (pool->quick_task == task)
            pool->quick_task = NULL;
        gw_pool_wake(node);
    }
    for (bool goes_on = true; goes_on;) {
        gw_time pause = waiter && !task ? gw_next_pause(deadline) : deadline;
        gw_drive_or_wait(node, latch, interruptible, pause);
        goes_on = waiter && !task && !latch->is_open && !gw_is_interrupted(node, error) &&
                  pause < deadline;
    }
    if (task && deadline) {
        task->awaited = NULL;
        pool->running++;
    }
    if (interruptible && !latch->is_open)
        gw_task_explain(interruptible, error);
}

bool gw_pool_pause(gw_scope *scope, int64_t milliseconds)
{
    gw_node *node = scope->node;
    if (!gw_ok(scope))
        return false;
    pthread_mutex_lock(&node->lock);
    if (gw_node_can_reach_locked(node, node->id, &scope->error))
        gw_pool_await(node, &(gw_latch){0}, gw_deadline_after(milliseconds), scope, &scope->error);
    pthread_mutex_unlock(&node->lock);
    return gw_ok(scope);
}
