#include "io/formats/words.h"

#include "base/text.h"
#include "io/source.h"

#include <pthread.h>

enum { LONGEST_NUMBER = 400 };

static locale_t plain_locale;

static void make_plain_locale(void)
{
    plain_locale = newlocale(LC_ALL_MASK, "C", NULL);
}

locale_t gw_plain_locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_plain_locale);
    return plain_locale;
}

void gw_skip_byte_order_mark(gw_text_span *text)
{
    if (text->end - text->at >= 3 && memcmp(text->at, "\xEF\xBB\xBF", 3) == 0)
        text->at += 3;
}

bool gw_take_line(gw_text_span *text, bool is_all, gw_text_span *line)
{
    const char *end = text->at;
    while (end < text->end && *end != '\n' && *end != '\r')
        end++;
    const char *next = end + (end < text->end && *end == '\r');
    if (text->at == text->end || (next == text->end && !is_all))
        return false;
    *line = (gw_text_span){text->at, end};
    text->at = next + (next < text->end && *next == '\n');
    return true;
}

static bool is_blank(char character)
{
    return character == ' ' || character == '\t';
}

gw_text_span gw_take_token(gw_text_span *line)
{
    while (line->at < line->end && is_blank(*line->at))
        line->at++;
    gw_text_span token = {line->at, line->at};
    while (token.end < line->end && !is_blank(*token.end))
        token.end++;
    line->at = token.end;
    return token;
}

bool gw_token_to_float(gw_text_span token, float *number)
{
    char text[LONGEST_NUMBER + 1];
    size_t length = (size_t)(token.end - token.at);
    if (!length || length > LONGEST_NUMBER || !gw_plain_locale())
        return false;
    memcpy(text, token.at, length);
    text[length] = '\0';
    char *comma = memchr(text, ',', length);
    if (comma)
        *comma = '.';
    char *end;
    *number = strtof_l(text, &end, plain_locale);
    return end == text + length;
}

/* So that a number that is damaged is an error, and not taken for a part of the word. */
static bool starts_as_number(gw_text_span token)
{
    const char *at = token.at;
    while (at < token.end && *at && strchr("+-.,", *at))
        at++;
    return (at < token.end && *at >= '0' && *at <= '9') || gw_token_to_float(token, &(float){0});
}

gw_text_span gw_take_word(gw_text_span *line)
{
    gw_text_span word = gw_take_token(line);
    for (gw_text_span rest = *line;; *line = rest) {
        gw_text_span next = gw_take_token(&rest);
        if (next.at == next.end || *line->at == '\t' || starts_as_number(next))
            return word;
        word.end = next.end;
    }
}

bool gw_is_one_word(const char *text)
{
    gw_text_span whole = {text, text + strlen(text)};
    gw_text_span rest = whole;
    gw_skip_byte_order_mark(&rest);
    gw_text_span word = gw_take_word(&rest);
    return *text && word.at == whole.at && word.end == whole.end && !strpbrk(text, "\r\n");
}

gw_value *gw_words_of(gw_scope *scope, gw_text_span text)
{
    gw_row words = {.scope = scope};
    gw_skip_byte_order_mark(&text);
    size_t number = 1;
    for (gw_text_span line; gw_ok(scope) && gw_take_line(&text, true, &line); number++) {
        gw_text_span word = gw_take_word(&line);
        size_t length = (size_t)(word.end - word.at);
        if (memchr(word.at, '\0', length))
            gw_fail(scope, GW_ERR_INVALID, "line %zu has a NUL; if it is UTF-16, save it as UTF-8",
                    number);
        else if (length)
            gw_row_add(&words, gw_text_is_utf8(word.at, length)
                                   ? gw_string_from(scope, word.at, length)
                                   : gw_bytes(scope, word.at, length));
    }
    return gw_list(scope, gw_row_args(&words));
}

gw_value *gw_read_words(gw_scope *scope, const char *uri)
{
    gw_scope reading;
    if (!gw_ok(scope))
        return NULL;
    gw_scope_init_child(&reading, scope);
    size_t length;
    const char *text = gw_as_bytes(&reading, gw_read_file(&reading, uri), &length);
    gw_value *words =
        gw_ok(&reading) ? gw_words_of(&reading, (gw_text_span){text, text + length}) : NULL;
    if (text && length)
        gw_error_locate(&reading.error, "%s", uri);
    return gw_scope_leave_child(&reading, scope, words);
}
