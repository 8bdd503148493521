/* Checking text that comes from users and from other nodes. */
#pragma once

#include "base/error.h"

#include <string.h>

bool gw_text_is_utf8(const char *bytes, size_t length);

/* Turns line breaks into spaces, and other control characters and broken UTF-8 into '?'. */
void gw_text_make_printable(char *text);

/* A name is 1 to `limit` bytes of UTF-8 with no control characters. `what` is for the message. */
bool gw_text_check_name(const char *name, size_t limit, const char *what, gw_error *error);

/* Reads all of `text` as a decimal number in the range. */
bool gw_text_to_int(const char *text, int64_t low, int64_t high, int64_t *number);

/* Copies as much as fits, and always ends it. */
void gw_text_copy(char *to, size_t size, const char *from);

/* Prints as much as fits after the text that is there. The macro is for an array. */
void gw_text_append(char *text, size_t size, const char *format, ...) GW_PRINTF(3, 4);
#define GW_APPEND(array, ...) gw_text_append(array, sizeof(array), __VA_ARGS__)
