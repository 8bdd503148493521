#include "tests/sim/mishaps.h"

#include "tests/sim/network.h"

/* A death has three steps (the verdict, a restart, and the news), each of which takes up to this.
 */
enum { LONGEST_STEP_MS = SIM_AFTERMATH_MS / 4, LONGEST_PARTITION_MS = 2000 };

/* Mostly quick, so that steps race with the messages that are in flight. */
static uint32_t roll_step(void)
{
    return sim_below(sim_chance(60) ? 20 : LONGEST_STEP_MS);
}

static void mend(const sim_timer *timer)
{
    sim_mend(timer->node, timer->peer);
    if (sim_chance(50)) /* or else the connection has outlasted the cut */
        sim_reconnect(timer->node, timer->peer);
}

static void partition(const sim_timer *unused)
{
    (void)unused;
    uint32_t side = sim_between(1, (1U << sim_last_node()) - 2) << 1; /* a bit for each id */
    uint32_t duration = sim_below(LONGEST_PARTITION_MS);
    bool is_one_way = sim_chance(30);
    sim_note("nodes %#x are cut off for %u ms%s", side, duration, is_one_way ? ", one way" : "");
    sim_tally("partitions");
    for (uint32_t from = 1; from <= sim_last_node(); from++) {
        for (uint32_t to = 1; to <= sim_last_node(); to++) {
            bool leaves = side >> from & 1;
            if (leaves != (side >> to & 1) && (leaves || !is_one_way)) {
                sim_cut(from, to);
                sim_after(duration, (sim_timer){.ring = mend, .node = from, .peer = to});
            }
        }
    }
}

static void reconnect(const sim_timer *unused)
{
    (void)unused;
    uint32_t node = sim_any_node();
    uint32_t peer = sim_any_node();
    sim_note("nodes %u and %u connect anew", node, peer);
    sim_tally("reconnections");
    sim_reconnect(node, peer);
    sim_reconnect(peer, node);
}

static void hear_news(const sim_timer *timer)
{
    sim_tell_gone(timer->node, timer->peer);
}

static void send_news(uint32_t to, uint32_t dead)
{
    sim_after(roll_step(), (sim_timer){.ring = hear_news, .node = to, .peer = dead});
}

static void restart(const sim_timer *timer)
{
    sim_tally("restarts");
    sim_stop_node(timer->node);
    uint32_t node = sim_start_node();
    for (uint32_t peer = 1; peer < node; peer++) {
        if (sim_is_declared_dead(peer))
            send_news(node, peer);
    }
}

static void declare_dead(const sim_timer *timer)
{
    if (sim_is_declared_dead(timer->node))
        return;
    if (sim_is_running(timer->node))
        sim_tally("nodes declared dead while running");
    sim_declare_dead(timer->node);
    for (uint32_t node = 1; node <= sim_last_node(); node++)
        send_news(node, timer->node);
    if (sim_chance(70))
        sim_after(roll_step(), (sim_timer){.ring = restart, .node = timer->node});
}

static void die(const sim_timer *unused)
{
    (void)unused;
    uint32_t node = sim_any_node();
    if (sim_chance(70) && sim_is_running(node)) { /* or else it has only fallen silent */
        sim_tally("crashes");
        sim_stop_node(node);
    }
    sim_after(roll_step(), (sim_timer){.ring = declare_dead, .node = node});
}

static void plan(void (*mishap)(const sim_timer *), uint32_t most, uint32_t period_ms)
{
    for (uint32_t left = sim_between(0, most); left; left--)
        sim_after(sim_below(period_ms), (sim_timer){.ring = mishap});
}

void sim_plan_mishaps(uint32_t period_ms)
{
    plan(partition, 3, period_ms);
    plan(reconnect, 6, period_ms);
    plan(die, 3, period_ms);
}
