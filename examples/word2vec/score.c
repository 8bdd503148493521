#include "score.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_SYNSET = 255, MOST_PAIRS = 1 << 20, NEIGHBOURS = 6, WORDS_SHOWN = 6 };

typedef struct pair_list {
    int64_t (*items)[2];
    size_t count;
} pair_list;

/* A line is: offset, file, part of speech, the number of words in hexadecimal, and then each word
 * and a digit. An adjective may end in a marker such as "(a)". */
static void read_synset(const text *corpus, char *line, pair_list *pairs)
{
    char size[3];
    int taken = 0;
    if (!isdigit((unsigned char)*line) || sscanf(line, "%*s %*s %*s %2s%n", size, &taken) != 1)
        return;
    int32_t known[LARGEST_SYNSET];
    size_t count = 0;
    char letters[LONGEST_WORD + 1];
    for (long left = strtol(size, NULL, 16); left > 0; left--) {
        line += taken;
        taken = 0;
        if (sscanf(line, "%100s %*s%n", letters, &taken) != 1 || !taken)
            break;
        letters[strcspn(letters, "(")] = '\0';
        for (char *at = letters; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        count += (known[count] = number_of(corpus, letters)) != NO_WORD;
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < count && pairs->count < MOST_PAIRS; k++) {
            pairs->items[pairs->count][0] = known[i];
            pairs->items[pairs->count][1] = known[k];
            pairs->count += known[i] < known[k];
        }
    }
}

static void read_synsets(gw_scope *scope, const text *corpus, const char *path, pair_list *pairs)
{
    size_t length = 0;
    const char *at = gw_as_bytes(scope, gw_read_file(scope, path), &length);
    while (length) {
        const char *end = memchr(at, '\n', length);
        size_t own = end ? (size_t)(end - at) + 1 : length;
        char line[4096];
        snprintf(line, sizeof line, "%.*s", (int)(own < sizeof line ? own : sizeof line - 1), at);
        read_synset(corpus, line, pairs);
        at += own;
        length -= own;
    }
}

static int in_any_order(const void *a, const void *b)
{
    return memcmp(a, b, 2 * sizeof(int64_t));
}

gw_value *read_synonyms(gw_scope *parent, const text *corpus, const char *folder)
{
    const char *kinds[] = {"noun", "verb", "adj", "adv"};
    gw_scope *scope = gw_scope_nest(parent, NULL);
    pair_list pairs = {allocate(scope, MOST_PAIRS, sizeof *pairs.items), 0};
    for (size_t i = 0; pairs.items && i < sizeof kinds / sizeof *kinds; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/data.%s", folder, kinds[i]);
        read_synsets(scope, corpus, path, &pairs);
    }
    if (gw_scope_status(scope) == GW_ERR_NOT_FOUND)
        gw_fail(parent, GW_ERR_NOT_FOUND, "%s; install the package wordnet-base, or give --wordnet",
                gw_last_error());
    size_t distinct = 0;
    if (pairs.items)
        qsort(pairs.items, pairs.count, sizeof *pairs.items, in_any_order);
    for (size_t i = 0; pairs.items && i < pairs.count; i++) {
        if (!distinct || in_any_order(pairs.items[distinct - 1], pairs.items[i]))
            memmove(pairs.items[distinct++], pairs.items[i], sizeof *pairs.items);
    }
    gw_value *synonyms = gw_tensor_from(scope, GW_I64, GW_SHAPE((int64_t)distinct, 2), pairs.items);
    free(pairs.items);
    return gw_scope_return(scope, parent, synonyms);
}

static void print_nearest(gw_scope *scope, const text *corpus, gw_value *vectors, int32_t number)
{
    gw_value *closeness = gw_matmul(scope, vectors, gw_select(scope, vectors, 0, number));
    const int64_t *nearest = gw_tensor_data(scope, gw_argsort(scope, closeness, 0, true), GW_I64);
    if (!nearest)
        return;
    printf("%s:", corpus->words[number].letters);
    for (int i = 0; i <= NEIGHBOURS && i < corpus->word_count; i++) {
        if (nearest[i] != number)
            printf(" %s", corpus->words[nearest[i]].letters);
    }
    putchar('\n');
}

void print_neighbours(gw_scope *scope, const text *corpus, gw_value *vectors)
{
    const char *favourites[WORDS_SHOWN] = {"king", "ship", "red", "wine", "three", "anger"};
    for (int i = 0; i < WORDS_SHOWN && i < corpus->word_count; i++) {
        int32_t number = number_of(corpus, favourites[i]);
        print_nearest(scope, corpus, vectors, number == NO_WORD ? i : number);
    }
}

static const float *sorted_cosines(gw_scope *scope, gw_value *these, gw_value *those)
{
    gw_value *cosines = gw_sum_along(scope, gw_mul(scope, these, those), 1, false);
    return gw_tensor_data(scope, gw_sort(scope, cosines, 0, false), GW_F32);
}

double synonym_auc(gw_scope *scope, gw_value *vectors, gw_value *synonyms, gw_generator *random)
{
    int64_t count = gw_size(scope, synonyms, 0);
    gw_value *firsts = gw_index_select(scope, vectors, 0, gw_select(scope, synonyms, 1, 0));
    gw_value *seconds = gw_index_select(scope, vectors, 0, gw_select(scope, synonyms, 1, 1));
    const float *right = sorted_cosines(scope, firsts, seconds);
    const float *chance = sorted_cosines(
        scope, firsts, gw_index_select(scope, seconds, 0, gw_randperm(scope, random, count)));
    double wins = 0;
    for (int64_t i = 0, below = 0, not_above = 0; chance && i < count; i++) {
        while (below < count && chance[below] < right[i])
            below++;
        while (not_above < count && chance[not_above] <= right[i])
            not_above++;
        wins += (double)(below + not_above) / 2;
    }
    return wins / (double)count / (double)count;
}
