/* What one simulated run is made of: dice, a clock and timers that follow from its seed alone. */
#pragma once

#include <gradwire/common.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A simulator's main.
 *     COUNT [FIRST]   runs so many seeds, from FIRST or from 1, and stops at a failure
 *     --replay SEED   runs one, and tells all that happens */
int sim_run_seeds(int argc, char **argv, void (*run)(void));

/* Roll once in a statement: compilers differ in the order of arguments, and a seed must not. */
uint32_t sim_below(size_t limit);
uint32_t sim_between(uint32_t low, uint32_t high);
bool sim_chance(uint32_t percent);

/* In milliseconds. */
uint64_t sim_now(void);

typedef struct sim_timer {
    void (*ring)(const struct sim_timer *timer);
    uint32_t node, peer;
    void *data;
} sim_timer;

/* Timers that are due together ring in the order in which they were set. */
void sim_after(uint32_t milliseconds, sim_timer timer);
/* Moves the clock to the next timer and rings it. False if there is none. */
bool sim_advance(void);
void sim_run_for(uint32_t milliseconds);

void sim_note(const char *format, ...) GW_PRINTF(1, 2);

/* Says what was violated and how to replay it, and ends the program. */
_Noreturn void sim_fail(const char *format, ...) GW_PRINTF(1, 2);
#define sim_require(condition, ...) ((condition) ? (void)0 : sim_fail(__VA_ARGS__))
#define sim_require_memory(result) sim_require(result, "the simulation is out of memory")

/* Counts over all runs, to show that the rare things do happen. `what` must be a literal. */
void sim_tally(const char *what);
