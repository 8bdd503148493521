/* Lines of text that start with a word, as those of vectors and of vocabularies do. No locale has a
 * say in them. */
#pragma once

#include "base/value.h"

#include <locale.h>

typedef struct gw_text_span {
    const char *at, *end;
} gw_text_span;

/* NULL if there is no memory for it. */
locale_t gw_plain_locale(void);

void gw_skip_byte_order_mark(gw_text_span *text);

/* Takes the next line out of the text. It ends with LF, CRLF or CR, or with `is_all` at the end.
 * False if no line is whole yet. */
bool gw_take_line(gw_text_span *text, bool is_all, gw_text_span *line);
/* What comes before the next space or tab. It is empty at the end. */
gw_text_span gw_take_token(gw_text_span *line);
/* The first token, with any more up to a number, since some of GloVe's words have spaces. */
gw_text_span gw_take_word(gw_text_span *line);

/* Its decimal mark may be a point or a comma. */
bool gw_token_to_float(gw_text_span token, float *number);

/* Whether a line that starts with it would give it back. */
bool gw_is_one_word(const char *text);

/* A list of the word of each line that is not blank. */
gw_value *gw_words_of(gw_scope *scope, gw_text_span text);
