/* What a process takes of the machine, as the kernel counts it. */
#pragma once

#include <sys/types.h>

double resident_mib(pid_t process);
double peak_resident_mib(pid_t process);
/* Without files and shared memory. */
double private_mib(pid_t process);
double processor_seconds(pid_t process);
int open_descriptors(pid_t process);

/* Skips the test unless the machine can give this much without swapping. */
void require_memory_mib(double needed);
