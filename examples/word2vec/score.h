/* What the vectors have learned. They are GW_F32 [words, width], each of length 1. */
#pragma once

#include "text.h"

#define DEBIAN_WORDNET "/usr/share/wordnet"

/* GW_I64 [pairs, 2]: the text's words that share a synset, from a folder with WordNet's data files.
 */
gw_value *read_synonyms(gw_scope *parent, const text *corpus, const char *folder);

void print_neighbours(gw_scope *scope, const text *corpus, gw_value *vectors);

/* How often a pair of synonyms is closer than a pair of the same words matched at random. */
double synonym_auc(gw_scope *scope, gw_value *vectors, gw_value *synonyms, gw_generator *random);
