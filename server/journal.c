#include "server/journal.h"

bool gw_journal_enter(gw_journal *journal)
{
    if (!journal)
        return true;
    if (!journal->is_primary)
        return false;
    pthread_mutex_lock(&journal->lock);
    if (journal->is_open)
        return true;
    pthread_mutex_unlock(&journal->lock);
    return false;
}

void gw_journal_leave(gw_journal *journal)
{
    if (!journal)
        return;
    journal->commit(journal);
    pthread_mutex_unlock(&journal->lock);
}

void gw_journal_note(gw_journal *journal, gw_effect kind, int64_t id, size_t part, gw_args details)
{
    gw_scope *scope = &journal->scope;
    gw_row effect = {.scope = scope};
    gw_row_extend(&effect,
                  GW_ARGS(gw_int(scope, kind), gw_int(scope, id), gw_int(scope, (int64_t)part)));
    gw_row_extend(&effect, details);
    gw_row_add(&journal->effects, gw_list(scope, gw_row_args(&effect)));
}
