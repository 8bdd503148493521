/* The process's share of the cores. One large op at a time has all of them, and any other runs on
 * its own thread meanwhile, so a busy server never has a team for each request. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef void gw_range_work(void *data, size_t first, size_t end);

/* Runs `work` on ranges that cover `count` items, perhaps at once. `cost` is about the nanoseconds
 * of one item, times 4. How the items are split must not change the result. */
void gw_cpu_share_out(size_t count, size_t cost, gw_range_work *work, void *data);

/* Around a call to oneDNN, which starts the team itself. Pass on what the first returns. */
bool gw_cpu_team_lend(size_t cost);
void gw_cpu_team_take_back(bool was_lent);

int gw_cpu_team_size(void);
/* Replaces GRADWIRE_THREADS, so that tests can compare. */
void gw_cpu_set_team_size(int threads);
