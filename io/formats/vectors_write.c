#include "io/formats/vectors.h"

#include "io/formats/words.h"
#include "kernels/tensor.h"

#include <float.h>
#include <stdio.h>

enum { LONGEST_NUMBER = 32 };

void gw_vectors_write_header(gw_scope *scope, gw_sink sink, gw_file_format format, size_t rows,
                             size_t width)
{
    const char *line = gw_scope_print(scope, "%zu %zu\n", rows, width);
    if (format != GW_FORMAT_GLOVE)
        gw_sink_write(scope, sink, line, strlen(line));
}

/* With a space before it. The short form is tried first, since most published vectors have it. */
static size_t print_number(char *to, double number, bool is_double)
{
    int length = snprintf(to, LONGEST_NUMBER, " %.*g", is_double ? DBL_DIG : FLT_DIG, number);
    if ((is_double ? strtod(to, NULL) : strtof(to, NULL)) != number)
        length = snprintf(to, LONGEST_NUMBER, " %.*g",
                          is_double ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG, number);
    return (size_t)length;
}

static size_t print_row(char *to, const gw_tensor *rows, size_t row, bool is_binary)
{
    size_t width = (size_t)rows->layout.dims[1];
    bool is_double = rows->layout.dtype == GW_F64;
    size_t length = is_binary;
    *to = ' ';
    for (size_t i = row * width; i < (row + 1) * width; i++) {
        double number =
            is_double ? ((double *)gw_elements(rows))[i] : ((float *)gw_elements(rows))[i];
        if (is_binary)
            memcpy(to + length, &(float){(float)number}, sizeof(float));
        length += is_binary ? sizeof(float) : print_number(to + length, number, is_double);
    }
    to[length] = '\n';
    return length + 1;
}

void gw_vectors_write_rows(gw_scope *scope, gw_sink sink, gw_file_format format,
                           const char *const *words, gw_value *rows)
{
    const gw_tensor *matrix = gw_as_readable(scope, rows);
    bool is_binary = format == GW_FORMAT_WORD2VEC_BINARY;
    gw_gathered *text = gw_gathered_create(scope, SIZE_MAX);
    char *numbers =
        matrix ? gw_scope_allocate(scope, (size_t)matrix->layout.dims[1] + 1, LONGEST_NUMBER)
               : NULL;
    if (!numbers || !gw_plain_locale()) {
        gw_scope_no_memory(scope);
        return;
    }
    locale_t before = uselocale(gw_plain_locale());
    for (size_t i = 0; i < (size_t)matrix->layout.dims[0] && gw_ok(scope); i++) {
        if (!gw_is_one_word(words[i]) || (is_binary && strchr(words[i], ' ')))
            gw_fail(scope, GW_ERR_INVALID,
                    "the key '%s' would not read back as one word; export it as safetensors",
                    words[i]);
        gw_sink_write(scope, gw_gathering_sink(text), words[i], strlen(words[i]));
        gw_sink_write(scope, gw_gathering_sink(text), numbers,
                      print_row(numbers, matrix, i, is_binary));
    }
    uselocale(before);
    gw_sink_write(scope, sink, text->bytes.items, text->bytes.count);
}
