/* One run of calls, references, backward passes and rounds, over real channels. */
#include "tests/sim/mishaps.h"
#include "tests/sim/network.h"

enum { ACTS = 250, MOST_DRAINING_MS = 600 * 1000 };

const sim_protocol *const sim_protocols[] = {&sim_calls, &sim_references, &sim_backward,
                                             &sim_rounds, NULL};

/* None in some runs and the most in others, since each extreme hides bugs that the other shows. */
static uint32_t roll_rate(uint32_t most)
{
    return sim_chance(50) ? sim_between(0, most) : most * sim_below(2);
}

static sim_weather roll_weather(void)
{
    sim_weather weather;
    weather.lost = roll_rate(30);
    weather.repeated = roll_rate(20);
    weather.delayed = roll_rate(30);
    weather.latency_ms = sim_between(1, 20);
    weather.longest_delay_ms = sim_chance(50) ? 30 : 1000;
    sim_note("packets: %u%% lost, %u%% repeated, %u%% delayed by up to %u ms", weather.lost,
             weather.repeated, weather.delayed, weather.longest_delay_ms);
    return weather;
}

static void act(const sim_timer *unused)
{
    (void)unused;
    uint32_t node = sim_any_node();
    if (sim_is_running(node)) {
        SIM_TELL_PROTOCOLS(act, node);
    }
}

/* The weather stays as bad as it was. */
static void drain(void)
{
    for (uint32_t node = 1; node <= sim_last_node(); node++) {
        if (sim_is_running(node)) {
            SIM_TELL_PROTOCOLS(wind_down, node);
        }
    }
    for (uint64_t limit = sim_now() + MOST_DRAINING_MS; !sim_network_is_drained(); sim_run_for(500))
        sim_require(sim_now() < limit, "the channels never drained");
}

static void run(void)
{
    sim_network_begin(roll_weather());
    for (uint32_t left = sim_between(3, 8); left; left--)
        sim_start_node();
    uint32_t period_ms = sim_between(200, 8000);
    for (int i = 0; i < ACTS; i++)
        sim_after(sim_below(period_ms), (sim_timer){.ring = act});
    sim_plan_mishaps(period_ms);
    sim_run_for(period_ms + SIM_AFTERMATH_MS);
    drain();
    SIM_TELL_PROTOCOLS(end, );
    for (uint32_t node = 1; node <= sim_last_node(); node++)
        sim_stop_node(node);
    while (sim_advance()) /* the stray packets */
        continue;
}

int main(int argc, char **argv)
{
    return sim_run_seeds(argc, argv, run);
}
