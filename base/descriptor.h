/* File descriptors that are -1 while there is none. */
#pragma once

#include "base/clock.h"

#include <dirent.h>
#include <stdbool.h>

/* Closes it, if there is one, and leaves -1. */
void gw_descriptor_close(int *descriptor);
/* The same for a timer or a memfd. ThreadSanitizer does not see those being opened, and would take
 * one that it saw being closed for the earlier descriptor of that number. */
void gw_descriptor_close_unseen(int *descriptor);

/* As opendir, which ThreadSanitizer does not see either. */
DIR *gw_folder_open(const char *path);

/* A descriptor that is readable when its time has come; -1 on failure. */
int gw_timer_create(void);
/* It goes off at `first`, and then with that period unless it is 0. */
bool gw_timer_set(int timer, gw_time first, gw_time period);
/* Whether it had gone off. It is then no longer readable. */
bool gw_timer_take(int timer);
