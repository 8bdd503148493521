#include "proto/rpc/chore.h"

#include "base/thread.h"
#include "proto/rpc/node.h"

void gw_chore_attach(gw_node *node, gw_chore *chore, gw_chore_work *work, void *data)
{
    chore->node = node;
    chore->work = work;
    chore->data = data;
    chore->next = node->chores;
    node->chores = chore;
}

static gw_time run_once(gw_chore *chore)
{
    gw_scope scope;
    gw_scope_init_unseen(&scope, chore->node);
    gw_time due = chore->work(&scope, chore->data);
    gw_scope_clear(&scope);
    return gw_ok(&scope) ? due : gw_earlier(due, gw_deadline_after(GW_TICK_MS));
}

static void *run(void *data)
{
    gw_chore *chore = data;
    pthread_mutex_lock(&chore->lock);
    while (!chore->has_ended) {
        chore->is_due = false;
        pthread_mutex_unlock(&chore->lock);
        gw_time due = run_once(chore);
        pthread_mutex_lock(&chore->lock);
        while (!chore->is_due && !chore->has_ended &&
               gw_condition_wait(&chore->poked, &chore->lock, due))
            continue;
    }
    pthread_mutex_unlock(&chore->lock);
    return NULL;
}

void gw_chore_poke(gw_chore *chore)
{
    pthread_mutex_lock(&chore->lock);
    chore->is_due = true;
    if (!chore->has_thread && !chore->has_ended) /* if that fails, the next poke tries again */
        chore->has_thread = gw_thread_start(&chore->thread, run, chore);
    pthread_cond_signal(&chore->poked);
    pthread_mutex_unlock(&chore->lock);
}

void gw_chores_end(gw_node *node)
{
    for (gw_chore *chore = node->chores; chore; chore = chore->next) {
        pthread_mutex_lock(&chore->lock);
        chore->has_ended = true;
        pthread_cond_signal(&chore->poked);
        pthread_mutex_unlock(&chore->lock);
        if (chore->has_thread)
            pthread_join(chore->thread, NULL);
    }
}
