/* Starting processes, and making sure that none outlives the command. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

/* The path of the running program. */
char *gw_own_executable(void);

/* The signals that ask a program to stop. SIGHUP is not one of them under nohup. */
sigset_t gw_stop_signals(void);

/* The next from a signalfd that does not block, or 0. */
int gw_take_signal(int descriptor);

/* Runs `supervise` in a child, passes stop signals on to it, and returns its status. Each of the
 * two processes adopts all orphans below it and ends them if the other dies, so not even kill -9
 * leaves anything behind. `supervise` starts with the stop signals and SIGCHLD blocked, and takes
 * the death of the first process as a SIGTERM. Call it before any thread exists. */
int gw_run_guarded(int (*supervise)(void *), void *argument);

/* Starts a program in a process group of its own, with no input, and with these descriptors as its
 * output and its errors. -1, with errno set, if it cannot be run. */
pid_t gw_spawn(char *const *argv, char *const *environment, int output, int errors);

/* Kills and reaps everything below a process that gw_run_guarded started. */
void gw_kill_descendants(void);
