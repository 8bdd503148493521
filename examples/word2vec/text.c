#include "text.h"

#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

void *allocate(gw_scope *scope, size_t count, size_t size)
{
    void *memory = gw_scope_status(scope) == GW_OK ? calloc(count + 1, size) : NULL;
    return memory ? memory : gw_fail(scope, GW_ERR_NO_MEMORY, "out of memory for the text");
}

static int32_t *slot_of(const text *corpus, const char *letters)
{
    size_t hash = 0;
    for (const char *at = letters; *at; at++)
        hash = (hash + (unsigned char)*at) * 0x9E3779B1;
    for (hash ^= hash >> 20;; hash++) {
        int32_t *slot = &corpus->slots[hash % corpus->slot_count];
        if (*slot == NO_WORD || strcmp(corpus->words[*slot].letters, letters) == 0)
            return slot;
    }
}

int32_t number_of(const text *corpus, const char *letters)
{
    return corpus->slots ? *slot_of(corpus, letters) : NO_WORD;
}

/* With room for twice the words that it has. */
static bool index_words(gw_scope *scope, text *corpus)
{
    size_t room = 2 * (size_t)corpus->word_count + 1024;
    word *words = room < INT32_MAX ? allocate(scope, room, sizeof *words) : NULL;
    int32_t *slots = allocate(scope, 2 * room, sizeof *slots);
    if (!words || !slots) {
        free(words);
        free(slots);
        gw_fail(scope, GW_ERR_LIMIT, "it has too many different words");
        return false;
    }
    if (corpus->word_count)
        memcpy(words, corpus->words, (size_t)corpus->word_count * sizeof *words);
    free(corpus->words);
    free(corpus->slots);
    corpus->words = words;
    corpus->slots = memset(slots, NO_WORD, 2 * room * sizeof *slots);
    corpus->slot_count = 2 * room;
    for (int32_t i = 0; i < corpus->word_count; i++)
        *slot_of(corpus, words[i].letters) = i;
    return true;
}

static bool add_token(gw_scope *scope, text *corpus, const char *letters, size_t length)
{
    bool is_full = !corpus->words || (size_t)corpus->word_count == corpus->slot_count / 2;
    if (is_full && !index_words(scope, corpus))
        return false;
    int32_t *slot = slot_of(corpus, letters);
    if (*slot == NO_WORD) {
        char *copy = allocate(scope, length, 1);
        if (!copy)
            return false;
        corpus->words[corpus->word_count] = (word){memcpy(copy, letters, length), 0};
        *slot = corpus->word_count++;
    }
    corpus->words[*slot].count++;
    corpus->tokens[corpus->token_count++] = *slot;
    return true;
}

/* A byte that is not UTF-8 counts as a space. */
static wint_t next_character(const char **at, const char *end)
{
    if ((unsigned char)**at < 0x80)
        return (wint_t) * (*at)++;
    wchar_t wide;
    size_t length = mbrtowc(&wide, *at, (size_t)(end - *at), &(mbstate_t){0});
    bool is_valid = length && length <= MB_LEN_MAX;
    *at += is_valid ? length : 1;
    return is_valid ? (wint_t)wide : L' ';
}

static void split(gw_scope *scope, text *corpus, const char *at, const char *end)
{
    char letters[LONGEST_WORD + MB_LEN_MAX + 1];
    for (size_t length = 0; at < end || length;) {
        wint_t character = at < end ? next_character(&at, end) : L' ';
        if (iswalpha(character)) {
            if (length <= LONGEST_WORD)
                length += wcrtomb(letters + length, (wchar_t)towlower(character), &(mbstate_t){0});
            continue;
        }
        letters[length] = '\0';
        if (length && length <= LONGEST_WORD && !add_token(scope, corpus, letters, length))
            return;
        length = 0;
    }
}

static void drop_rare_words(gw_scope *scope, text *corpus)
{
    int32_t *renumbered = allocate(scope, (size_t)corpus->word_count, sizeof *renumbered);
    if (!renumbered)
        return;
    int32_t kept = 0;
    for (int32_t i = 0; i < corpus->word_count; i++) {
        renumbered[i] = corpus->words[i].count >= LEAST_COUNT ? kept : NO_WORD;
        if (renumbered[i] == NO_WORD)
            free(corpus->words[i].letters);
        else
            corpus->words[kept++] = corpus->words[i];
    }
    corpus->word_count = kept;
    int64_t length = 0;
    for (int64_t i = 0; i < corpus->token_count; i++) {
        if (renumbered[corpus->tokens[i]] != NO_WORD)
            corpus->tokens[length++] = renumbered[corpus->tokens[i]];
    }
    corpus->token_count = length;
    free(renumbered);
    index_words(scope, corpus);
}

text read_text(gw_scope *scope, const char *place)
{
    setlocale(LC_CTYPE, "C.UTF-8"); /* without it, only ASCII has letters */
    text corpus = {0};
    gw_scope *reading = gw_scope_nest(scope, NULL);
    size_t length = 0;
    const char *bytes = gw_as_bytes(reading, gw_read_file(reading, place), &length);
    if (gw_scope_status(reading) == GW_ERR_NOT_FOUND && strcmp(place, DEBIAN_TEXT) == 0)
        gw_fail(scope, GW_ERR_NOT_FOUND,
                "there is no %s; install the package dict-gcide, or give --data", place);
    if ((corpus.tokens = allocate(reading, length / 2 + 1, sizeof *corpus.tokens)))
        split(reading, &corpus, bytes, bytes + length);
    drop_rare_words(reading, &corpus);
    if (corpus.word_count < 2)
        gw_fail(reading, GW_ERR_INVALID, "%s needs at least two words that each come %d times",
                place, LEAST_COUNT);
    gw_scope_return(reading, scope, NULL);
    return corpus;
}

void free_text(text *corpus)
{
    for (int32_t i = 0; i < corpus->word_count; i++)
        free(corpus->words[i].letters);
    free(corpus->words);
    free(corpus->tokens);
    free(corpus->slots);
}
