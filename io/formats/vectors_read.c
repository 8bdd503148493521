#include "io/formats/vectors.h"

#include "base/text.h"
#include "io/formats/words.h"

#include <gradwire/table.h>
#include <math.h>

enum { LONGEST_LINE = 8 << 20, LARGEST_STEP = 1 << 20, SHOWN = 40 };

#define SHOW(span) (int)gw_smaller((size_t)((span).end - (span).at), SHOWN), (span).at

static void add_row(gw_scope *scope, gw_vector_reader *reader, gw_text_span word)
{
    size_t length = (size_t)(word.end - word.at);
    if (length > GW_MAX_KEY)
        gw_fail(scope, GW_ERR_LIMIT, "its word has over %d bytes", GW_MAX_KEY);
    else if (memchr(word.at, '\0', length))
        gw_fail(scope, GW_ERR_INVALID, "its word has a NUL");
    for (size_t i = 0; i < reader->width; i++) {
        if (!isfinite(reader->row[i]))
            gw_fail(scope, GW_ERR_INVALID, "number %zu of '%.*s' is not a finite f32", i + 1,
                    SHOW(word));
    }
    if (reader->has_header && reader->rows == reader->announced_rows)
        gw_fail(scope, GW_ERR_INVALID, "it is past the %zu rows that the header announces",
                reader->rows);
    gw_sink_write(scope, reader->words, word.at, length);
    gw_sink_write(scope, reader->words, "", 1);
    gw_sink_write(scope, reader->values, reader->row, reader->width * sizeof(float));
    reader->rows++;
}

static bool to_count(gw_text_span token, size_t *count)
{
    enum { MOST_DIGITS = 15 };
    *count = 0;
    for (const char *at = token.at; at < token.end; at++) {
        if (*at < '0' || *at > '9' || at - token.at == MOST_DIGITS)
            return false;
        *count = 10 * *count + (size_t)(*at - '0');
    }
    return token.at < token.end;
}

static void set_width(gw_scope *scope, gw_vector_reader *reader, size_t width)
{
    if (!width || width > GW_MAX_TABLE_WIDTH)
        gw_fail(scope, width ? GW_ERR_LIMIT : GW_ERR_INVALID,
                "a word needs from 1 to %d numbers after it, with spaces or tabs between, not %zu",
                GW_MAX_TABLE_WIDTH, width);
    reader->width = gw_ok(scope) ? width : 0;
    reader->line_of_width = reader->line;
}

static bool read_header(gw_scope *scope, gw_vector_reader *reader, gw_text_span line)
{
    size_t width;
    if (reader->format == GW_FORMAT_GLOVE ||
        !to_count(gw_take_token(&line), &reader->announced_rows) ||
        !to_count(gw_take_token(&line), &width) || gw_take_token(&line).at != line.end)
        return false;
    set_width(scope, reader, width);
    return reader->has_header = true;
}

/* Returns how many there are, or stops with `*wrong` at what is no number. */
static size_t read_numbers(gw_text_span line, float *row, gw_text_span *wrong)
{
    size_t count = 0;
    for (float number;
         (*wrong = gw_take_token(&line)).at != line.end && gw_token_to_float(*wrong, &number);
         count++) {
        if (count < GW_MAX_TABLE_WIDTH)
            row[count] = number;
    }
    return count;
}

static void read_line(gw_scope *scope, gw_vector_reader *reader, gw_text_span line)
{
    if (!reader->width && read_header(scope, reader, line))
        return;
    gw_text_span word = gw_take_word(&line);
    gw_text_span wrong;
    if (word.at == word.end)
        return;
    size_t count = read_numbers(line, reader->row, &wrong);
    if (wrong.at != wrong.end)
        gw_fail(scope, GW_ERR_INVALID, "'%.*s' is not a number", SHOW(wrong));
    else if (!reader->width)
        set_width(scope, reader, count);
    else if (count != reader->width)
        gw_fail(scope, GW_ERR_INVALID, "'%.*s' has %zu number%s, but line %zu %s %zu", SHOW(word),
                count, count == 1 ? "" : "s", reader->line_of_width,
                reader->has_header ? "announces" : "has", reader->width);
    if (gw_ok(scope))
        add_row(scope, reader, word);
}

/* Some writers put a line break after each row. False if the row is not whole yet. */
static bool read_record(gw_scope *scope, gw_vector_reader *reader, gw_text_span *text)
{
    while (text->at < text->end && (*text->at == '\n' || *text->at == '\r'))
        text->at++;
    const char *space = memchr(text->at, ' ', (size_t)(text->end - text->at));
    size_t size = reader->width * sizeof(float);
    if (!space || (size_t)(text->end - space) <= size)
        return false;
    memcpy(reader->row, space + 1, size);
    add_row(scope, reader, (gw_text_span){text->at, space});
    gw_error_locate(&scope->error, "row %zu", reader->rows);
    text->at = space + 1 + size;
    return true;
}

static bool has_control_bytes(const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)bytes[i] < ' ' && bytes[i] != '\t' && bytes[i] != '\r' &&
            bytes[i] != '\n')
            return true;
    }
    return false;
}

/* What follows a header is text if it starts with a sound row. Otherwise it is binary, unless it
 * looks like text and so has a mistake that deserves its line's number. */
static gw_file_format tell_apart(const gw_vector_reader *reader, gw_text_span text)
{
    gw_text_span rest = text;
    gw_text_span line = text;
    gw_text_span wrong;
    for (gw_text_span word = {0}; word.at == word.end && gw_take_line(&rest, true, &line);)
        word = gw_take_word(&line);
    size_t count = read_numbers(line, reader->row, &wrong);
    if (count > 1 || (count == reader->width && wrong.at == wrong.end))
        return GW_FORMAT_WORD2VEC;
    const char *space = memchr(text.at, ' ', (size_t)(text.end - text.at));
    size_t length = space ? (size_t)(text.end - space) : 0;
    size_t row = gw_smaller(length, 1 + reader->width * sizeof(float));
    return space && (has_control_bytes(space, length) || !gw_text_is_utf8(space, row))
               ? GW_FORMAT_WORD2VEC_BINARY
               : GW_FORMAT_WORD2VEC;
}

/* False if more must come first. */
static bool read_next(gw_scope *scope, gw_vector_reader *reader, gw_text_span *text, bool is_all)
{
    if (reader->has_header && reader->format == GW_FORMAT_AUTO) {
        if (!is_all && text->end - text->at < LONGEST_LINE / 2)
            return false;
        reader->format = tell_apart(reader, *text);
    }
    if (reader->has_header && reader->format == GW_FORMAT_WORD2VEC_BINARY)
        return read_record(scope, reader, text);
    gw_text_span line;
    if (!gw_take_line(text, is_all, &line))
        return false;
    if (!reader->line++)
        gw_skip_byte_order_mark(&line);
    read_line(scope, reader, line);
    if (reader->rows && reader->format == GW_FORMAT_WORD2VEC_BINARY)
        gw_fail(scope, GW_ERR_INVALID, "a binary file starts with its numbers of rows and columns");
    gw_error_locate(&scope->error, "line %zu", reader->line);
    return true;
}

static void read_pending(gw_scope *scope, gw_vector_reader *reader, bool is_all)
{
    char *start = reader->pending->bytes.items;
    gw_text_span text = {start, start + reader->pending->bytes.count};
    while (gw_ok(scope) && read_next(scope, reader, &text, is_all))
        continue;
    memmove(start, text.at, reader->pending->bytes.count = (size_t)(text.end - text.at));
    if (reader->pending->bytes.count > LONGEST_LINE)
        gw_fail(scope, GW_ERR_LIMIT, "row %zu has over %d MiB", reader->rows + 1,
                LONGEST_LINE >> 20);
}

static void take_bytes(gw_scope *scope, void *state, const unsigned char *bytes, size_t length)
{
    gw_vector_reader *reader = state;
    if (!reader->pending) {
        reader->pending = gw_gathered_create(scope, SIZE_MAX);
        reader->row = gw_scope_allocate(scope, GW_MAX_TABLE_WIDTH, sizeof(float));
    }
    for (size_t at = 0; at < length && gw_ok(scope); at += LARGEST_STEP) {
        gw_sink_write(scope, gw_gathering_sink(reader->pending), bytes + at,
                      gw_smaller(length - at, LARGEST_STEP));
        read_pending(scope, reader, false);
    }
}

gw_sink gw_vector_reader_sink(gw_vector_reader *reader)
{
    return (gw_sink){.write = take_bytes, .state = reader};
}

void gw_vector_reader_finish(gw_scope *scope, gw_vector_reader *reader)
{
    if (gw_ok(scope) && reader->pending)
        read_pending(scope, reader, true);
    if (!gw_ok(scope) || !reader->pending || !reader->width)
        gw_fail(scope, GW_ERR_INVALID, "the file is empty");
    else if (reader->has_header && reader->rows < reader->announced_rows)
        gw_fail(scope, GW_ERR_INVALID,
                "the file is cut short: its header announces %zu rows, and it has %zu",
                reader->announced_rows, reader->rows);
    else if (reader->pending->bytes.count)
        gw_fail(scope, GW_ERR_INVALID, "the file goes on after its last row");
}
