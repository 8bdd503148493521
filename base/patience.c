#include "base/patience.h"

#include "base/clock.h"

#include <time.h>

enum { MOST_WAITS = 10 };

bool gw_wait_for_memory(gw_patience *patience)
{
    if (patience->waits == MOST_WAITS)
        return false;
    nanosleep(&(struct timespec){.tv_nsec = GW_MILLISECOND << patience->waits++}, NULL);
    return true;
}
