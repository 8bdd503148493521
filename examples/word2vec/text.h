/* A text as a row of numbered words. A word is a run of letters, in lower case. */
#pragma once

#include <gradwire/gradwire.h>

#define DEBIAN_TEXT "/usr/share/dictd/gcide.dict.dz"

enum { LEAST_COUNT = 5, LONGEST_WORD = 100, NO_WORD = -1 };

typedef struct word {
    char *letters;
    int64_t count;
} word;

typedef struct text {
    word *words; /* those that come often enough, in the order in which they first do */
    int32_t word_count;
    int32_t *tokens; /* the text, without the others */
    int64_t token_count;

    int32_t *slots; /* a hash table of the words' numbers */
    size_t slot_count;
} text;

/* The text is UTF-8, and may be gzipped. Free it even if this fails. */
text read_text(gw_scope *scope, const char *place);
void free_text(text *corpus);

int32_t number_of(const text *corpus, const char *letters);

/* Zeroed. NULL, with an error in the scope, if there is no memory. */
void *allocate(gw_scope *scope, size_t count, size_t size);
