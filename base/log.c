#include "base/log.h"

#include "base/clock.h"
#include "base/error.h"

#include <pthread.h>
#include <stdio.h>

enum { LINES_PER_SECOND = 20 };

void gw_log_warning(const char *format, ...)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static gw_time window_end;
    static unsigned long written, suppressed;

    gw_error line = {0};
    va_list arguments;
    va_start(arguments, format);
    gw_error_setv(&line, GW_ERR_FAILED, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&lock);
    if (gw_now() >= window_end) {
        if (suppressed)
            fprintf(stderr, "gradwire: %lu more warnings were left out\n", suppressed);
        window_end = gw_deadline_after(1000);
        written = suppressed = 0;
    }
    if (written++ < LINES_PER_SECOND)
        fprintf(stderr, "gradwire: %s\n", line.text);
    else
        suppressed++;
    pthread_mutex_unlock(&lock);
}
