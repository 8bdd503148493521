#include "server/usage.h"

#include "proto/rpc/members.h"

enum { FEW_USERS = 16 };

static void forget_the_gone(gw_node *node, gw_dict *users)
{
    gw_dict_walk walk = {.dict = users};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        uint32_t member;
        memcpy(&member, entry->key, sizeof member);
        if (gw_node_is_gone(node, member))
            free(gw_dict_remove(users, GW_KEY_OF(member)));
    }
}

/* With the lock held. */
static gw_user *find_or_add(gw_node *node, gw_dict *users, uint32_t member)
{
    gw_user *user = gw_dict_get(users, GW_KEY_OF(member));
    if (user)
        return user;
    if (users->count >= FEW_USERS && !(users->count & (users->count - 1)))
        forget_the_gone(node, users);
    if (!(user = malloc(sizeof *user)) || !gw_dict_put(users, GW_KEY_OF(member), user)) {
        free(user);
        return NULL;
    }
    *user = (gw_user){.pulled_at = -1};
    return user;
}

void gw_usage_note_pull(gw_node *node, gw_usage_record *usage, uint32_t member)
{
    pthread_mutex_lock(&usage->lock);
    gw_user *user = find_or_add(node, &usage->users, member);
    if (user)
        user->pulled_at = usage->updates;
    pthread_mutex_unlock(&usage->lock);
}

void gw_usage_note_push(gw_node *node, gw_usage_record *usage, uint32_t member)
{
    pthread_mutex_lock(&usage->lock);
    gw_user *user = find_or_add(node, &usage->users, member);
    if (user && user->pulled_at >= 0) {
        user->informed_pushes++;
        user->missed_updates += usage->updates - user->pulled_at;
        user->pulled_at = -1;
    }
    if (user)
        user->pushes++;
    pthread_mutex_unlock(&usage->lock);
}
