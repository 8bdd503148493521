/* The start of every collective. In as many rounds as the size has digits in base 4, each rank
 * passes on all the answers that it has, and so every rank gets all of them. */
#pragma once

#include "client/collective/collective.h"

/* What a rank was asked. The pointers last as long as the scope. */
typedef struct gw_answer {
    gw_collective_kind kind;
    gw_status refusal; /* if its arguments were bad, and then only the reason counts */
    const char *reason;

    gw_reducer reducer;
    size_t root;
    size_t count;         /* of its tensors */
    gw_layout layout;     /* of the first */
    const int64_t *sizes; /* the first size of each */
    const char *elements; /* of them all, end to end; NULL if they did not come along */
} gw_answer;

/* By rank, or NULL. `refusal` is this rank's, if it is set. */
const gw_answer *gw_call_roll(gw_scope *scope, const gw_collective *collective,
                              const gw_error *refusal);

gw_layout gw_answer_layout(const gw_answer *answer, size_t part);
size_t gw_answer_bytes(const gw_answer *answer, size_t part);

bool gw_same_but_first_size(const gw_layout *a, const gw_layout *b);

/* Otherwise it fails the scope, with the same text on every rank. */
bool gw_answers_agree(gw_scope *scope, const gw_group *group, const gw_answer *answers);
