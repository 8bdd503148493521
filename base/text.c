#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* The length of the character that starts here, or 0 if it is not valid UTF-8. */
static size_t decode(const char *text, size_t available, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = (size_t)__builtin_clz(~(*code << 24));
    if (length < 2 || length > 4 || length > available)
        return 0;
    *code &= 0x7FU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3FU);
    }
    bool surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code < smallest[length] || *code > 0x10FFFF || surrogate ? 0 : length;
}

/* The length of the character that starts here, or 0 if it is broken or a control. */
static size_t printable_length(const char *text, size_t available)
{
    uint32_t code;
    size_t length = decode(text, available, &code);
    return code < 0x20 || (code >= 0x7F && code < 0xA0) ? 0 : length;
}

bool gw_text_is_utf8(const char *bytes, size_t length)
{
    uint32_t code;
    for (size_t at = 0, step; at < length; at += step) {
        step = decode(bytes + at, length - at, &code);
        if (!step)
            return false;
    }
    return true;
}

void gw_text_make_printable(char *text)
{
    size_t length = strlen(text);
    for (size_t at = 0; at < length;) {
        size_t step = printable_length(text + at, length - at);
        if (!step)
            text[at] = strchr("\n\r\t", text[at]) ? ' ' : '?';
        at += step ? step : 1;
    }
}

bool gw_text_check_name(const char *name, size_t limit, const char *what, gw_error *error)
{
    size_t length = name ? strlen(name) : 0;
    if (!length)
        return gw_error_set(error, GW_ERR_INVALID, "a %s name cannot be empty", what);
    if (length > limit)
        return gw_error_set(error, GW_ERR_LIMIT, "the %s name '%.40s...' is over %zu bytes long",
                            what, name, limit);
    for (size_t at = 0, step; at < length; at += step) {
        step = printable_length(name + at, length - at);
        if (!step)
            return gw_error_set(error, GW_ERR_INVALID,
                                "the %s name '%s' has a control character or is not UTF-8", what,
                                name);
    }
    return true;
}

bool gw_text_to_int(const char *text, int64_t low, int64_t high, int64_t *number)
{
    char *end;
    errno = 0;
    long long parsed = strtoll(text, &end, 10);
    if (errno || end == text || *end || parsed < low || parsed > high)
        return false;
    *number = parsed;
    return true;
}

void gw_text_copy(char *to, size_t size, const char *from)
{
    size_t length = strnlen(from, size - 1);
    memcpy(to, from, length);
    to[length] = '\0';
}

void gw_text_append(char *text, size_t size, const char *format, ...)
{
    size_t length = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, size - length, format, arguments);
    va_end(arguments);
}
