/* What skip-gram trains on: words that stand near each other, and words drawn at random. */
#pragma once

#include "text.h"

/* GW_I32 [pairs, 2]: a word and one near it, shuffled. It has the pairs around every `shares`-th
 * token from `share`, so workers that make the same draws get all pairs between them. */
gw_value *draw_pairs(gw_scope *parent, const text *corpus, gw_generator *random, int share,
                     int shares);

/* A GW_I32 vector in which each word comes in proportion to its count to the power of 0.75. */
gw_value *noise_words(gw_scope *scope, const text *corpus);
