#include "samples.h"

#include <math.h>
#include <stdlib.h>

enum { WIDEST_WINDOW = 5, NOISE_FOR_A_WORD = 100 };

/* Drops most tokens of frequent words, which say little. Returns how many are left. */
static int64_t thin_out(gw_scope *scope, const text *corpus, gw_generator *random, int32_t *kept)
{
    const float *luck = gw_tensor_data(
        scope, gw_rand(scope, random, GW_F32, GW_SHAPE(corpus->token_count)), GW_F32);
    int64_t count = 0;
    for (int64_t i = 0; luck && kept && i < corpus->token_count; i++) {
        double frequency =
            (double)corpus->words[corpus->tokens[i]].count / (double)corpus->token_count;
        if (luck[i] < sqrt(1e-4 / frequency))
            kept[count++] = corpus->tokens[i];
    }
    return count;
}

gw_value *draw_pairs(gw_scope *parent, const text *corpus, gw_generator *random, int share,
                     int shares)
{
    gw_scope *scope = gw_scope_nest(parent, NULL);
    int32_t *kept = allocate(scope, (size_t)corpus->token_count, sizeof *kept);
    int64_t length = thin_out(scope, corpus, random, kept);
    const int64_t *windows = gw_tensor_data(
        scope, gw_randint(scope, random, GW_SHAPE(length), 1, WIDEST_WINDOW + 1), GW_I64);
    int32_t(*pairs)[2] =
        allocate(scope, (size_t)(length / shares + 1) * 2 * WIDEST_WINDOW, sizeof *pairs);
    int64_t count = 0;
    for (int64_t i = share; pairs && kept && i < length; i += shares) {
        for (int64_t k = i - windows[i]; k <= i + windows[i]; k++) {
            if (k >= 0 && k < length && k != i) {
                pairs[count][0] = kept[i];
                pairs[count++][1] = kept[k];
            }
        }
    }
    gw_value *in_order = gw_tensor_from(scope, GW_I32, GW_SHAPE(count, 2), pairs);
    free(pairs);
    free(kept);
    /* By a generator of its own, since the workers' counts differ. */
    int64_t seed = gw_as_int(scope, gw_randint(scope, random, GW_SCALAR_SHAPE, 0, INT32_MAX));
    gw_value *order =
        gw_randperm(scope, gw_generator_create(scope, (uint64_t)(seed + share)), count);
    return gw_scope_return(scope, parent, gw_index_select(scope, in_order, 0, order));
}

gw_value *noise_words(gw_scope *scope, const text *corpus)
{
    double total = 0;
    for (int32_t i = 0; i < corpus->word_count; i++)
        total += pow((double)corpus->words[i].count, 0.75);
    int64_t size = (int64_t)corpus->word_count * NOISE_FOR_A_WORD;
    int32_t *words = allocate(scope, (size_t)size, sizeof *words);
    double so_far = 0;
    for (int64_t i = 0, at = 0; words && i < corpus->word_count; i++) {
        so_far += pow((double)corpus->words[i].count, 0.75);
        for (; at < size && (double)at < so_far / total * (double)size; at++)
            words[at] = (int32_t)i;
    }
    gw_value *noise = gw_tensor_from(scope, GW_I32, GW_SHAPE(size), words);
    free(words);
    return noise;
}
