/* Whether the ranks were asked for the same collective, and if not who called what. */
#include "base/text.h"
#include "client/collective/ranks.h"
#include "client/collective/roll_call.h"

#include <inttypes.h>

enum { MOST_PARTIES = 5, MOST_SIZES = 8 };

bool gw_same_but_first_size(const gw_layout *a, const gw_layout *b)
{
    bool is_same = a->dtype == b->dtype && a->device == b->device && a->rank == b->rank;
    for (size_t i = 1; is_same && i < a->rank; i++)
        is_same = a->dims[i] == b->dims[i];
    return is_same;
}

static bool is_even(const gw_answer *answer)
{
    return gw_collective_kinds[answer->kind].reduces ||
           gw_collective_kinds[answer->kind].is_in_place;
}

static bool agree(const gw_answer *a, const gw_answer *b)
{
    if (a->kind != b->kind || a->refusal != b->refusal)
        return false;
    if (a->refusal)
        return strcmp(a->reason, b->reason) == 0;
    if (a->reducer != b->reducer || a->root != b->root)
        return false;
    return !a->count || !b->count ||
           (gw_same_but_first_size(&a->layout, &b->layout) &&
            (!is_even(a) || memcmp(a->sizes, b->sizes, a->count * sizeof *a->sizes) == 0));
}

typedef struct call_text {
    char text[400];
} call_text;

static call_text describe(const gw_answer *answer)
{
    static const char *const reducers[] = {"sum", "average", "product", "min", "max"};
    const gw_collective_traits *traits = &gw_collective_kinds[answer->kind];
    call_text out = {""};
    if (answer->refusal) {
        GW_APPEND(out.text, "%s, but %s", traits->name, answer->reason);
        return out;
    }
    GW_APPEND(out.text, "%s(%s", traits->name, answer->count ? GW_SHOW(&answer->layout) : "");
    for (size_t i = 0; is_even(answer) && answer->count > 1 && i < answer->count && i <= MOST_SIZES;
         i++) {
        if (i == MOST_SIZES)
            GW_APPEND(out.text, "+...");
        else
            GW_APPEND(out.text, "%s%" PRId64, i ? "+" : " first, in parts of ", answer->sizes[i]);
    }
    if (traits->reduces)
        GW_APPEND(out.text, ", %s", reducers[answer->reducer]);
    if (traits->is_from_root || traits->is_to_root)
        GW_APPEND(out.text, "%sroot %zu", answer->count ? ", " : "", answer->root);
    GW_APPEND(out.text, ")");
    return out;
}

static void diagnose(gw_scope *scope, const gw_group *group, const gw_answer *answers)
{
    char text[sizeof scope->error.text] = "";
    gw_rank_set told = {0};
    gw_status status = GW_ERR_INVALID;
    size_t parties = 0;
    for (size_t first = 0; first < group->size && parties < MOST_PARTIES; first++) {
        if (told.has[first])
            continue;
        gw_rank_set party = {0};
        for (size_t rank = first; rank < group->size; rank++) {
            if (agree(&answers[first], &answers[rank])) {
                gw_rank_set_add(&party, rank);
                gw_rank_set_add(&told, rank);
            }
        }
        GW_APPEND(text, "%s%s called %s", parties++ ? "; " : "",
                  gw_ranks_format(group, &party).text, describe(&answers[first]).text);
        status = answers[first].refusal ? answers[first].refusal : status;
    }
    if (told.count < group->size)
        GW_APPEND(text, "; and %zu more called others", group->size - told.count);
    gw_fail(scope, status, "%s%s", parties > 1 ? "the ranks disagree: " : "", text);
}

bool gw_answers_agree(gw_scope *scope, const gw_group *group, const gw_answer *answers)
{
    bool all_agree = !answers[0].refusal;
    for (size_t rank = 1; all_agree && rank < group->size; rank++)
        all_agree = agree(&answers[0], &answers[rank]);
    if (!all_agree)
        diagnose(scope, group, answers);
    return all_agree;
}
