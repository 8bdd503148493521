/* Each node holds its parts where they are, and all learn each parameter's furthest round. The
 * other parts have that round on its way to them, and are let go that far.
 *
 * Parameters that step together can be caught a round or two apart. So one that is just behind
 * another is let catch up, and if it does not do so soon it is taken to keep a pace of its own. */
#include "server/save/cut.h"

#include "proto/store/meeting.h"
#include "server/ordering.h"

#include <gradwire/factories.h>

enum { NEAR_ROUNDS = 2, GRACE_MS = 2000 };

/* Replaces each number with the greatest that any of the nodes has. */
static void share_greatest(gw_scope *parent, const gw_cut *cut, int64_t *numbers)
{
    gw_scope scope;
    gw_scope_init_child(&scope, parent);
    scope.has_deadline = true;
    scope.deadline =
        gw_earlier(scope.deadline, gw_deadline_after(GRACE_MS + scope.node->settings.silence_ms));
    gw_value *own = gw_tensor_from(&scope, GW_I64, GW_SHAPE((int64_t)cut->count), numbers);
    gw_args all = gw_items(&scope, gw_exchange_among(&scope, cut->nodes, cut->tag, own));
    for (size_t node = 1; node < all.count; node += 2) {
        const gw_tensor *theirs = gw_as_readable(&scope, all.items[node]);
        if (theirs && !gw_layout_equal(&theirs->layout, &((gw_tensor *)own)->layout))
            gw_fail(&scope, GW_ERR_PROTOCOL, "the nodes were asked to save other parameters");
        for (size_t i = 0; i < cut->count && gw_ok(&scope); i++) {
            int64_t number = gw_element_as_int(theirs, i);
            numbers[i] = number > numbers[i] ? number : numbers[i];
        }
    }
    gw_error_locate(&scope.error, "agreeing on a round");
    gw_scope_leave_child(&scope, parent, NULL);
}

static size_t parts_with_rounds(const gw_subject *subject)
{
    return subject->is_synchronous ? subject->parts.count : 0;
}

static int64_t hold(const gw_subject *subject)
{
    int64_t furthest = subject->is_synchronous ? subject->least_round : -1;
    for (size_t i = 0; i < parts_with_rounds(subject); i++) {
        int64_t round = gw_order_hold(subject->parts.items[i]);
        furthest = round > furthest ? round : furthest;
    }
    return furthest;
}

static int64_t furthest_near(const gw_cut *cut, const int64_t *rounds, int64_t own)
{
    int64_t furthest = own;
    for (size_t i = 0; i < cut->count; i++)
        furthest = rounds[i] > furthest && rounds[i] - NEAR_ROUNDS <= own ? rounds[i] : furthest;
    return furthest;
}

static bool comes_to_rest(gw_scope *scope, const gw_subject *subject, gw_time limit)
{
    for (size_t i = 0; i < parts_with_rounds(subject); i++) {
        while (!gw_order_is_at_rest(subject->parts.items[i])) {
            if (gw_now() >= limit || !gw_ok(scope))
                return false;
            gw_pool_pause(scope, 1);
        }
    }
    return true;
}

/* Gives one that did not come to rest, or NULL. `lags` has those that ever did not. */
static const gw_subject *attempt(gw_scope *scope, const gw_cut *cut, int64_t *rounds, bool *lags)
{
    for (size_t i = 0; i < cut->count; i++)
        rounds[i] = hold(&cut->subjects[i]);
    share_greatest(scope, cut, rounds);
    for (size_t i = 0; i < cut->count && gw_ok(scope); i++) {
        const gw_subject *subject = &cut->subjects[i];
        int64_t round = lags[i] || !parts_with_rounds(subject)
                            ? rounds[i]
                            : furthest_near(cut, rounds, rounds[i]);
        for (size_t k = 0; k < parts_with_rounds(subject); k++) {
            gw_order_allow(subject->parts.items[k], round);
            gw_order_review(scope->node, subject->parts.items[k], false);
        }
    }
    int64_t *is_behind = rounds;
    gw_time limit = gw_deadline_after(GRACE_MS);
    for (size_t i = 0; i < cut->count; i++)
        is_behind[i] = !comes_to_rest(scope, &cut->subjects[i], limit);
    share_greatest(scope, cut, is_behind);
    const gw_subject *laggard = NULL;
    for (size_t i = 0; i < cut->count; i++) {
        lags[i] |= is_behind[i] != 0;
        laggard = is_behind[i] ? &cut->subjects[i] : laggard;
    }
    return laggard;
}

void gw_cut_make(gw_scope *scope, const gw_cut *cut)
{
    const gw_subject *laggard = NULL;
    for (size_t i = 0; i < cut->count; i++)
        laggard = cut->subjects[i].is_synchronous ? &cut->subjects[i] : laggard;
    int64_t *rounds = gw_scope_allocate(scope, cut->count, sizeof *rounds);
    bool *lags = gw_scope_allocate(scope, cut->count, sizeof *lags);
    /* By count and not by the clock, so that all give up together. */
    for (int64_t tries = 0; laggard && gw_ok(scope); tries++) {
        if (tries >= 2 && tries >= cut->longest_pause_ms / GRACE_MS)
            gw_fail(scope, GW_ERR_TIMEOUT, "'%s' is still waiting for a member to finish a round",
                    laggard->name);
        else
            laggard = attempt(scope, cut, rounds, lags);
    }
}

/* The rounds that were held are closed on another thread, since they may have to wait for this one.
 */
void gw_cut_release(gw_node *node, gw_registry *registry, const gw_cut *cut)
{
    for (size_t i = 0; i < cut->count; i++) {
        for (size_t k = 0; k < parts_with_rounds(&cut->subjects[i]); k++)
            gw_order_allow(cut->subjects[i].parts.items[k], INT64_MAX);
    }
    gw_registry_review(node, registry);
}
