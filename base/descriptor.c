#include "base/descriptor.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

void gw_descriptor_close(int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

void gw_descriptor_close_unseen(int *descriptor)
{
    if (*descriptor >= 0)
        syscall(SYS_close, *descriptor);
    *descriptor = -1;
}

DIR *gw_folder_open(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!folder)
        gw_descriptor_close(&descriptor);
    return folder;
}

int gw_timer_create(void)
{
    return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
}

bool gw_timer_set(int timer, gw_time first, gw_time period)
{
    struct itimerspec times = {.it_value = gw_timespec(first), .it_interval = gw_timespec(period)};
    return timerfd_settime(timer, TFD_TIMER_ABSTIME, &times, NULL) == 0;
}

bool gw_timer_take(int timer)
{
    uint64_t times;
    return read(timer, &times, sizeof times) > 0;
}
