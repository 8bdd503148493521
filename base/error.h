/* An error as a plain value that can be stored, copied and sent. */
#pragma once

#include <gradwire/error.h>
#include <stdarg.h>

typedef struct gw_error {
    gw_status status;
    gw_outcome outcome;
    char text[1024]; /* always one line of valid UTF-8 */
} gw_error;

/* The setters keep an earlier error, and return false for `return gw_error_set(...)`. */
bool gw_error_set(gw_error *error, gw_status status, const char *format, ...) GW_PRINTF(3, 4);
bool gw_error_setv(gw_error *error, gw_status status, const char *format, va_list arguments)
    GW_PRINTF(3, 0);
bool gw_error_no_memory(gw_error *error);
bool gw_error_copy(gw_error *error, const gw_error *cause);

/* Puts "where: " before the text of an error that is set. */
void gw_error_locate(gw_error *error, const char *format, ...) GW_PRINTF(2, 3);

/* Makes a failure the thread's last error, and returns its status. */
gw_status gw_error_report(const gw_error *error);

/* What a public function returns for the NULL of a failed constructor. */
gw_status gw_error_repeat_last(void);
