#include "base/log.h"

#include "base/text.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

enum { WARNINGS_PER_SECOND = 20 };

const char *const gw_log_level_names[GW_LOG_LEVEL_COUNT] = {[GW_LOG_ERROR] = "error",
                                                            [GW_LOG_WARNING] = "warning",
                                                            [GW_LOG_INFO] = "info",
                                                            [GW_LOG_DEBUG] = "debug"};

gw_log_level gw_log_level_named(const char *name)
{
    gw_log_level level = 0;
    while (level < GW_LOG_LEVEL_COUNT && strcmp(name, gw_log_level_names[level]) != 0)
        level++;
    return level;
}

bool gw_log_is_json(void)
{
    const char *format = getenv("GRADWIRE_LOG_FORMAT");
    return format && strcmp(format, "json") == 0;
}

bool gw_logger_configure(gw_logger *logger, gw_error *error)
{
    const char *level = getenv("GRADWIRE_LOG");
    const char *format = getenv("GRADWIRE_LOG_FORMAT");
    logger->is_json = gw_log_is_json();
    logger->level = GW_LOG_WARNING;
    if (format && *format && !logger->is_json && strcmp(format, "text") != 0)
        return gw_error_set(error, GW_ERR_INVALID,
                            "GRADWIRE_LOG_FORMAT must be text or json, not '%s'", format);
    if (!level || !*level)
        return true;
    if (gw_log_level_named(level) == GW_LOG_LEVEL_COUNT)
        return gw_error_set(error, GW_ERR_INVALID,
                            "GRADWIRE_LOG must be error, warning, info or debug, not '%s'", level);
    logger->level = gw_log_level_named(level);
    return true;
}

void gw_log_write(const gw_logger *logger, gw_log_level level, const char *text)
{
    const char *name = logger->name;
    if (!logger->is_json) {
        fprintf(stderr, "gradwire: %s%s%s: %s\n", name ? name : "", name ? ": " : "",
                gw_log_level_names[level], text);
        return;
    }
    struct timespec now = gw_timespec(gw_wall_clock());
    char time[40];
    strftime(time, sizeof time, "%FT%T", gmtime_r(&now.tv_sec, &(struct tm){0}));
    GW_APPEND(time, ".%03ldZ", now.tv_nsec / GW_MILLISECOND);
    json_t *fields = json_pack("{ss ss ss? ss}", "time", time, "level", gw_log_level_names[level],
                               "node", name, "message", text);
    char *line = json_dumps(fields, 0);
    if (line)
        fprintf(stderr, "%s\n", line);
    free(line);
    json_decref(fields);
}

/* With the lock held. Strangers can cause warnings, and must not be able to fill a disk. */
static bool has_room_for_warning(gw_logger *logger)
{
    if (gw_now() >= logger->window_end) {
        char note[64];
        snprintf(note, sizeof note, "%zu more warnings were left out", logger->left_out);
        if (logger->left_out)
            gw_log_write(logger, GW_LOG_WARNING, note);
        logger->window_end = gw_deadline_after(1000);
        logger->written = logger->left_out = 0;
    }
    bool has_room = logger->written++ < WARNINGS_PER_SECOND;
    logger->left_out += !has_room;
    return has_room;
}

void gw_log_at(gw_logger *logger, gw_log_level level, const char *format, ...)
{
    static gw_logger of_process;
    gw_error line;
    line.status = GW_OK;
    va_list arguments;
    va_start(arguments, format);
    gw_error_setv(&line, GW_ERR_FAILED, format, arguments);
    va_end(arguments);

    logger = logger ? logger : &of_process;
    pthread_mutex_lock(&logger->lock);
    if (logger == &of_process)
        gw_logger_configure(logger, &(gw_error){0});
    if (logger->kept) {
        gw_log_line *kept = &logger->kept[logger->line_count++ % GW_KEPT_LOG_LINES];
        kept->at = gw_rough_now();
        kept->level = level;
        gw_text_copy(kept->text, sizeof kept->text, line.text);
    }
    if (level <= logger->level && (level != GW_LOG_WARNING || has_room_for_warning(logger)))
        gw_log_write(logger, level, line.text);
    pthread_mutex_unlock(&logger->lock);
}
