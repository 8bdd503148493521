#include "base/modes.h"

#include "base/scope.h"
#include "base/text.h"

#include <stdio.h>

int64_t gw_tally_add(gw_tally *tally, int64_t amount)
{
    int64_t now = atomic_fetch_add(&tally->now, amount) + amount;
    int64_t peak = tally->peak;
    while (now > peak && !atomic_compare_exchange_weak(&tally->peak, &peak, now))
        continue;
    return now;
}

static void destroy_modes(void *self)
{
    gw_modes *modes = self;
    gw_object_release(modes->paused_context);
    gw_object_release(modes->meta_bytes);
    gw_object_release(modes->checked_ops);
}

gw_modes *gw_scope_own_modes(gw_scope *scope)
{
    gw_modes *own = gw_ok(scope) ? gw_object_create(sizeof *own, destroy_modes) : NULL;
    if (!own)
        return gw_scope_no_memory(scope);
    gw_modes *shared = scope->modes;
    if (shared) {
        own->paused_context = gw_object_retain(shared->paused_context);
        own->meta_bytes = gw_object_retain(shared->meta_bytes);
        own->checked_ops = gw_object_retain(shared->checked_ops);
        own->pack = shared->pack;
        own->unpack = shared->unpack;
        own->pack_data = shared->pack_data;
        own->phase = shared->phase;
        memcpy(own->calls, shared->calls, sizeof own->calls);
        memcpy(own->label, shared->label, sizeof own->label);
    }
    gw_object_release(shared);
    return scope->modes = own;
}

void gw_modes_add_label(gw_modes *modes, const char *label)
{
    size_t length = strlen(modes->label);
    snprintf(modes->label + length, sizeof modes->label - length, "%s%s", length ? "/" : "", label);
    gw_text_make_printable(modes->label);
}

void gw_modes_add_call(gw_modes *modes, const char *before, const char *label, const char *function,
                       const char *node)
{
    const char *pieces[] = {before, *label ? " in " : "", label, " > '", function, "' on ", node};
    char all[4 * sizeof modes->calls];
    size_t length = 0;
    for (size_t i = 0; i < GW_COUNT_OF(pieces); i++) {
        size_t more = strnlen(pieces[i], sizeof all - length - 1);
        memcpy(all + length, pieces[i], more);
        length += more;
    }
    all[length] = '\0';
    if (length < sizeof modes->calls) {
        memcpy(modes->calls, all, length + 1);
        return;
    }
    enum { HEAD = 64, TAIL = sizeof modes->calls - HEAD - sizeof "..." }; /* the middle gives way */
    snprintf(modes->calls, sizeof modes->calls, "%.*s...%.*s", HEAD, all, TAIL,
             all + length - TAIL);
    gw_text_make_printable(modes->calls);
}

void gw_start_tally(gw_scope *scope, gw_tally **tally)
{
    if (!*tally && !(*tally = gw_object_create(sizeof **tally, NULL)))
        gw_scope_no_memory(scope);
}
