/* Word vectors. As text (word2vec's, GloVe's and fastText's .vec), a line is a word and its
 * numbers, and the first may instead be "ROWS WIDTH". word2vec's binary form has that line, and
 * then for each row a word, a space, and little-endian f32. */
#pragma once

#include "io/sink.h"

#include <gradwire/io.h>

/* Start it as zeros with the first three. */
typedef struct gw_vector_reader {
    gw_file_format format; /* GW_FORMAT_AUTO goes by the content */
    gw_sink words;         /* gets each with a NUL after it */
    gw_sink values;        /* gets each row as f32 */

    size_t rows, width; /* so far */
    bool has_header;
    size_t announced_rows, line, line_of_width;
    gw_gathered *pending;
    float *row;
} gw_vector_reader;

/* Give it the same scope each time. */
gw_sink gw_vector_reader_sink(gw_vector_reader *reader);
void gw_vector_reader_finish(gw_scope *scope, gw_vector_reader *reader);

/* These two are for GW_FORMAT_WORD2VEC, GW_FORMAT_WORD2VEC_BINARY and GW_FORMAT_GLOVE. */
void gw_vectors_write_header(gw_scope *scope, gw_sink sink, gw_file_format format, size_t rows,
                             size_t width);
/* The rows are a contiguous matrix, of f32 or f64. Text has the digits that give them back exactly.
 */
void gw_vectors_write_rows(gw_scope *scope, gw_sink sink, gw_file_format format,
                           const char *const *words, gw_value *rows);
