#include "proto/rpc/driver.h"

#include "base/descriptor.h"
#include "base/spin.h"
#include "base/thread.h"
#include "proto/rpc/events.h"

#include <sys/epoll.h>

enum {
    LEASE = GW_MILLISECOND,
    LONG_WAIT = LEASE / 4, /* with calls this far apart, arming costs less than the timer */
    BURST_GAP = 50 * GW_MICROSECOND,
    SERVING_LATELY = 100 * GW_MILLISECOND,
    LONGEST_HOGGING = GW_MILLISECOND,
    WAKING_TIME = 20 * GW_MICROSECOND,
    PROMPT_CALLS = 2, /* to one peer, before a caller's further ones go in batches */
};

/* An armed link wakes one idle thread, once. */
static bool set_armed(gw_node *node, int operation, bool armed)
{
    struct epoll_event event = {.events = EPOLLONESHOT | (armed ? EPOLLIN : 0U), .data.ptr = node};
    node->driver.is_armed = armed;
    return epoll_ctl(node->pool.epoll, operation, gw_link_descriptor(node->link), &event) == 0;
}

bool gw_driver_start(gw_node *node)
{
    gw_driver *driver = &node->driver;
    struct epoll_event on_timer = {.events = EPOLLIN | EPOLLET, .data.ptr = &driver->timer};
    driver->timer = gw_timer_create();
    return driver->timer >= 0 &&
           epoll_ctl(node->pool.epoll, EPOLL_CTL_ADD, driver->timer, &on_timer) == 0 &&
           set_armed(node, EPOLL_CTL_ADD, true);
}

void gw_driver_stop(gw_node *node)
{
    gw_descriptor_close_unseen(&node->driver.timer);
}

bool gw_driver_is_this_thread(const gw_driver *driver)
{
    return driver->is_present && pthread_equal(driver->thread, pthread_self());
}

static bool is_leased(const gw_driver *driver)
{
    return !driver->is_present && !driver->is_armed;
}

static void take_link(gw_node *node, const gw_latch *awaited)
{
    gw_driver *driver = &node->driver;
    atomic_store_explicit(&driver->is_present, true, memory_order_relaxed);
    driver->thread = pthread_self();
    driver->awaits = awaited;
    driver->burst = 0;
    driver->wanted_since = 0;
    gw_link_flush(node->link);
    gw_link_rouse(node->link);
    if (driver->is_armed)
        set_armed(node, EPOLL_CTL_MOD, false);
}

static void leave_link(gw_node *node)
{
    atomic_store_explicit(&node->driver.is_present, false, memory_order_relaxed);
    node->driver.awaits = NULL;
    if (node->pool.is_stopping)
        pthread_cond_broadcast(&node->changed);
}

void gw_driver_arm(gw_node *node)
{
    if (is_leased(&node->driver)) {
        gw_link_doze(node->link);
        set_armed(node, EPOLL_CTL_MOD, true);
    }
}

static void set_timer(gw_driver *driver)
{
    if (!driver->timer_is_set)
        driver->timer_is_set = gw_timer_set(driver->timer, driver->leased_at + LEASE, 0);
}

void gw_driver_lease(gw_node *node, gw_time now, unsigned prompt_pushes)
{
    node->driver.leased_at = now;
    set_timer(&node->driver);
    if (is_leased(&node->driver))
        gw_link_hold(node->link, prompt_pushes);
}

bool gw_driver_is_overdue(const gw_node *node, gw_time absence)
{
    return absence > LEASE / 2 && is_leased(&node->driver) && node->stage != GW_NODE_OVER;
}

bool gw_driver_starves_others(gw_node *node)
{
    gw_driver *driver = &node->driver;
    if (!gw_mutex_is_wanted(&node->lock)) {
        driver->wanted_since = 0;
        return false;
    }
    gw_time now = gw_now();
    if (!driver->wanted_since)
        driver->wanted_since = now;
    return now - driver->wanted_since > LONGEST_HOGGING;
}

/* Without the nap it would have the lock back before a waiter woke. */
void gw_driver_give_way(gw_node *node)
{
    node->driver.wanted_since = 0;
    pthread_mutex_unlock(&node->lock);
    nanosleep(&(struct timespec){.tv_nsec = WAKING_TIME}, NULL);
    pthread_mutex_lock(&node->lock);
}

void gw_driver_note_call(gw_node *node)
{
    gw_driver *driver = &node->driver;
    if (driver->is_present || !driver->is_armed || driver->burst >= PROMPT_CALLS)
        return;
    gw_time now = gw_now();
    driver->burst = now - driver->called_at < BURST_GAP ? driver->burst + 1 : 1;
    driver->called_at = now;
    if (driver->burst < PROMPT_CALLS)
        return;
    if (!node->pool.quick_task)
        driver->leased_at = now;
    set_timer(driver);
    /* Or each reply would wake a thread, which would send what has been held since the last. */
    if (now - node->pool.served_at >= SERVING_LATELY && !driver->sleepers &&
        node->stage == GW_NODE_RUNNING) {
        gw_link_rouse(node->link);
        set_armed(node, EPOLL_CTL_MOD, false);
    }
    gw_link_hold(node->link, 0);
}

bool gw_driver_is_called_for(gw_node *node, const void *subject)
{
    gw_driver *driver = &node->driver;
    if (subject == node) {
        driver->is_armed = false; /* at worst it was armed anew, and wakes a thread for nothing */
        return true;
    }
    if (subject != &driver->timer)
        return false;
    driver->timer_is_set = false;
    if (!is_leased(driver) && !node->pool.quick_task && driver->burst < PROMPT_CALLS)
        return false;
    if (gw_now() < driver->leased_at + LEASE) {
        set_timer(driver);
        return false;
    }
    node->pool.quick_task = NULL;
    return true;
}

/* Whether the link has news before the spin is over. */
static bool spin_for_news(gw_node *node, gw_spin *spin)
{
    bool has_news = gw_link_look(node->link, spin->now);
    if (has_news)
        return true;
    if (gw_link_needs_a_core(node->link))
        spin->grips_until = spin->now;
    pthread_mutex_unlock(&node->lock);
    while (!has_news && gw_spin_on(spin))
        has_news = gw_link_poll(node->link, spin->now);
    pthread_mutex_lock(&node->lock);
    return has_news;
}

bool gw_drive_for_work(gw_node *node, bool lingers)
{
    gw_driver *driver = &node->driver;
    if (driver->is_present || node->stage == GW_NODE_OVER)
        return false;
    take_link(node, NULL);
    gw_spin spin = lingers ? gw_spin_begin() : (gw_spin){.now = gw_now()};
    if (gw_pool_has_work(node)) /* then it only looks */
        spin.until = spin.now;
    for (bool goes_on = true; goes_on && spin_for_news(node, &spin);) {
        /* A transfer is left to whoever waits for it. */
        if (gw_handle_events(node) & GW_SAW_PROGRESS && !driver->spinners)
            spin = gw_spin_begin();
        else
            spin.now = gw_now();
        goes_on = !gw_pool_has_work(node) && node->stage != GW_NODE_OVER;
    }
    leave_link(node);
    bool has_work = gw_pool_has_work(node);
    if (!has_work)
        gw_driver_arm(node);
    return has_work;
}

static bool is_over(const gw_latch *latch, const gw_task *interruptible)
{
    return latch->is_open || (interruptible && interruptible->interruption);
}

static void sleep_for_news(gw_node *node, gw_time deadline)
{
    int64_t left = gw_milliseconds_until(deadline);
    gw_link_doze(node->link);
    pthread_mutex_unlock(&node->lock);
    gw_link_sleep(node->link, left < GW_TICK_MS ? (int)left : -1); /* a tick ends a longer sleep */
    pthread_mutex_lock(&node->lock);
    gw_link_rouse(node->link);
}

/* The program's own code comes next, and may take any time. */
static void leave_to_program(gw_node *node, gw_time began, gw_time now)
{
    leave_link(node);
    if (now - began > LONG_WAIT || node->driver.sleepers || !LIST_EMPTY(&node->parked) ||
        now - node->pool.served_at < SERVING_LATELY || node->stage != GW_NODE_RUNNING)
        gw_driver_arm(node);
    else
        gw_driver_lease(node, now, PROMPT_CALLS);
}

static void drive(gw_node *node, const gw_latch *latch, const gw_task *interruptible,
                  gw_time deadline)
{
    take_link(node, latch);
    gw_pool_wake(node);
    gw_spin spin = gw_spin_begin();
    gw_time began = spin.now;
    for (bool goes_on = true; goes_on;) {
        spin.until = gw_earlier(spin.until, deadline);
        if (!spin_for_news(node, &spin) && spin.now < deadline)
            sleep_for_news(node, deadline);
        bool is_busy = gw_handle_events(node);
        gw_pool_wake(node);
        goes_on = !is_over(latch, interruptible) && node->stage != GW_NODE_OVER;
        if (goes_on && is_busy)
            spin = gw_spin_begin();
        else
            spin.now = gw_now();
        goes_on &= spin.now < deadline;
    }
    leave_to_program(node, began, spin.now);
}

/* While another thread drives: that one may soon open the latch, or leave. */
static void stand_by(gw_node *node, const gw_latch *latch, const gw_task *interruptible,
                     gw_time deadline)
{
    gw_driver *driver = &node->driver;
    gw_spin spin = gw_spin_begin();
    spin.until = gw_earlier(spin.until, deadline);
    for (bool spins = true; spins && driver->is_present && !is_over(latch, interruptible);) {
        driver->spinners++;
        pthread_mutex_unlock(&node->lock);
        while (driver->is_present && !is_over(latch, interruptible) && (spins = gw_spin_on(&spin)))
            continue;
        pthread_mutex_lock(&node->lock);
        driver->spinners--;
    }
}

void gw_drive_or_wait(gw_node *node, gw_latch *latch, const gw_task *interruptible,
                      gw_time deadline)
{
    gw_driver *driver = &node->driver;
    if (!deadline) { /* only a look, which an armed link needs no help with */
        if (is_leased(driver) && node->stage != GW_NODE_OVER)
            drive(node, latch, interruptible, deadline);
        return;
    }
    if (driver->is_present)
        stand_by(node, latch, interruptible, deadline);
    if (!driver->is_present && node->stage != GW_NODE_OVER && !is_over(latch, interruptible))
        drive(node, latch, interruptible, deadline);
    driver->sleepers++;
    latch->sleepers++;
    while (!is_over(latch, interruptible) &&
           gw_condition_wait(&latch->changed, &node->lock, deadline))
        continue;
    latch->sleepers--;
    driver->sleepers--;
}

void gw_latch_stir(gw_node *node, gw_latch *latch)
{
    if (latch->sleepers)
        pthread_cond_broadcast(&latch->changed);
    if (node->driver.awaits == latch && !gw_driver_is_this_thread(&node->driver))
        gw_link_wake(node->link);
}

void gw_latch_open(gw_node *node, gw_latch *latch)
{
    gw_latch_stir(node, latch);
    /* Last, since whoever sees this without the lock may free the latch. */
    atomic_store_explicit(&latch->is_open, true, memory_order_release);
}
