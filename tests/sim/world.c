#include "tests/sim/world.h"

#include "base/array.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct appointment {
    uint64_t time, order;
    sim_timer timer;
} appointment;

typedef struct tally {
    const char *what;
    uint64_t count;
} tally;

static struct {
    const char *program;
    bool narrates;
    uint64_t seed, dice, now, timers_set;
    GW_ARRAY(appointment) heap;
    GW_ARRAY(tally) tallies;
} world;

static void begin(const char *program, uint64_t seed, bool narrates)
{
    world.program = program;
    world.narrates = narrates;
    world.seed = world.dice = seed;
    world.now = world.timers_set = 0;
}

uint32_t sim_below(size_t limit)
{
    uint64_t bits = world.dice += UINT64_C(0x9e3779b97f4a7c15); /* SplitMix64 */
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (uint32_t)((bits >> 32) * limit >> 32);
}

uint32_t sim_between(uint32_t low, uint32_t high)
{
    return low + sim_below(high - low + 1);
}

bool sim_chance(uint32_t percent)
{
    return sim_below(100) < percent;
}

uint64_t sim_now(void)
{
    return world.now;
}

static bool is_before(const appointment *a, const appointment *b)
{
    return a->time != b->time ? a->time < b->time : a->order < b->order;
}

void sim_after(uint32_t milliseconds, sim_timer timer)
{
    appointment added = {world.now + milliseconds, world.timers_set++, timer};
    sim_require_memory(GW_RESERVE(world.heap, 1));
    appointment *heap = world.heap.items;
    size_t at = world.heap.count++;
    for (; at && is_before(&added, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = added;
}

bool sim_advance(void)
{
    if (!world.heap.count)
        return false;
    appointment *heap = world.heap.items;
    appointment due = heap[0];
    appointment last = heap[--world.heap.count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < world.heap.count; at = child) {
        child += child + 1 < world.heap.count && is_before(&heap[child + 1], &heap[child]);
        if (is_before(&last, &heap[child]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    world.now = due.time;
    due.timer.ring(&due.timer);
    return true;
}

void sim_note(const char *format, ...)
{
    if (!world.narrates)
        return;
    va_list arguments;
    va_start(arguments, format);
    printf("%7" PRIu64 " ms  ", world.now);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

void sim_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("Seed %" PRIu64 " fails at %" PRIu64 " ms: ", world.seed, world.now);
    vprintf(format, arguments);
    printf("\nReplay it with: %s --replay %" PRIu64 "\n", world.program, world.seed);
    va_end(arguments);
    fflush(stdout);
    _exit(EXIT_FAILURE); /* a leak report on the abandoned run would only bury this */
}

void sim_tally(const char *what)
{
    for (size_t i = 0; i < world.tallies.count; i++) {
        if (world.tallies.items[i].what == what) {
            world.tallies.items[i].count++;
            return;
        }
    }
    sim_require_memory(GW_PUSH(world.tallies, (tally){what, 1}));
}

static void print_tallies(void)
{
    for (size_t i = 0; i < world.tallies.count; i++)
        printf("%12" PRIu64 " %s\n", world.tallies.items[i].count, world.tallies.items[i].what);
}

static void raise_flag(const sim_timer *timer)
{
    *(bool *)timer->data = true;
}

void sim_run_for(uint32_t milliseconds)
{
    bool is_over = false;
    sim_after(milliseconds, (sim_timer){.ring = raise_flag, .data = &is_over});
    while (!is_over)
        sim_advance();
}

int sim_run_seeds(int argc, char **argv, void (*run)(void))
{
    bool replays = argc == 3 && strcmp(argv[1], "--replay") == 0;
    int64_t count = 1;
    int64_t first = 1;
    if (argc < 2 || argc > 3 || !(replays || gw_text_to_int(argv[1], 1, INT32_MAX, &count)) ||
        (argc == 3 && !gw_text_to_int(argv[2], 0, INT64_MAX, &first))) {
        fprintf(stderr, "usage: %s COUNT [FIRST] | --replay SEED\n", argv[0]);
        return 2;
    }
    for (uint64_t i = 0; i < (uint64_t)count; i++) {
        begin(argv[0], (uint64_t)first + i, replays);
        run();
        sim_tally("seeds passed");
    }
    print_tallies();
    return EXIT_SUCCESS;
}
