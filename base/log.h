/* A node's log, on standard error. It is for what has no caller to tell, such as a stranger's
 * connection, and at the lower levels for what the node is doing. Thread-safe. */
#pragma once

#include "base/clock.h"
#include "base/error.h"

#include <pthread.h>

typedef enum gw_log_level {
    GW_LOG_ERROR,
    GW_LOG_WARNING,
    GW_LOG_INFO,
    GW_LOG_DEBUG,
    GW_LOG_LEVEL_COUNT
} gw_log_level;

extern const char *const gw_log_level_names[GW_LOG_LEVEL_COUNT];

/* GW_LOG_LEVEL_COUNT if there is none. */
gw_log_level gw_log_level_named(const char *name);

typedef struct gw_log_line {
    gw_time at;
    gw_log_level level;
    char text[244];
} gw_log_line;

enum { GW_KEPT_LOG_LINES = 512 };

typedef struct gw_logger {
    gw_log_level level;
    bool is_json;
    _Atomic(const char *) name; /* NULL until the node has one */
    pthread_mutex_t lock;
    gw_time window_end;
    size_t written, left_out; /* in that window */
    /* The latest of every level, written or not. Line n is at n % GW_KEPT_LOG_LINES. May be NULL.
     */
    gw_log_line *kept;
    size_t line_count;
} gw_logger;

/* Takes the level and the format from GRADWIRE_LOG and GRADWIRE_LOG_FORMAT. */
bool gw_logger_configure(gw_logger *logger, gw_error *error);

/* One line, whatever the text has. NULL is the log of the process, for what has no node. Past 20
 * warnings in a second it counts them instead. */
void gw_log_at(gw_logger *logger, gw_log_level level, const char *format, ...) GW_PRINTF(3, 4);

/* Whatever the logger's level is. The text is one line of UTF-8. */
void gw_log_write(const gw_logger *logger, gw_log_level level, const char *text);

/* Whether the environment asks for JSON. */
bool gw_log_is_json(void);
