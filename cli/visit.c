#include "cli/visit.h"

#include "base/text.h"
#include "cli/flags.h"
#include "cli/process.h"
#include "proto/store/membership.h"
#include "train/atlas.h"

/* A person is waiting, and the job is supposed to be there already. */
enum { JOINING_MS = 3000, POLL_MS = 5 };

/* The job is then under way, and a server that is missing may have died. */
static bool has_tablets(gw_node *node)
{
    return gw_atlas_peek(node, gw_tablet_id(0, 1)).generation != 0;
}

/* In a script under `gradwire run` they may still be starting, and a worker would wait for them. */
static void await_launched_servers(gw_node *node, const char *address)
{
    const char *job = getenv("GRADWIRE_JOIN");
    const char *count = getenv("GRADWIRE_SERVERS");
    int64_t servers = 0;
    if (job && count && strcmp(job, address) == 0)
        gw_text_to_int(count, 0, GW_MOST_NODES, &servers);
    gw_scope scope;
    gw_scope_init_on(&scope, node);
    gw_time limit = gw_deadline_after(GW_NODE_OPTIONS().timeout_ms);
    while (gw_node_count(node, GW_ROLE_SERVER) < servers && gw_now() < limit &&
           !has_tablets(node) && gw_pool_pause(&scope, POLL_MS))
        continue;
    gw_scope_clear(&scope);
}

gw_status gw_try_visit(const char *address, bool encrypt, gw_node **node)
{
    *node = gw_node_create(&GW_NODE_OPTIONS(.join = address, .listen = "none", .role = GW_ROLE_TOOL,
                                            .encrypt = encrypt, .timeout_ms = JOINING_MS));
    gw_status status = gw_node_join(*node);
    if (status != GW_OK) {
        gw_node_close(*node);
        *node = NULL;
        return status;
    }
    pthread_mutex_lock(&(*node)->lock);
    (*node)->settings.timeout_ms = GW_NODE_OPTIONS().timeout_ms;
    pthread_mutex_unlock(&(*node)->lock);
    await_launched_servers(*node, address);
    return GW_OK;
}

gw_node *gw_visit(const char *address, bool encrypt, const char **host)
{
    gw_node *node;
    if (gw_try_visit(address, encrypt, &node) != GW_OK) {
        gw_complain("%s", gw_last_error());
        return NULL;
    }
    pthread_mutex_lock(&node->lock);
    uint32_t contact = gw_transport_first_contact(node->transport);
    pthread_mutex_unlock(&node->lock);
    *host = gw_node_name_of(node, contact);
    return node;
}

bool gw_visit_linger(gw_node *node, int64_t milliseconds)
{
    sigset_t signals = gw_stop_signals();
    sigset_t before;
    pthread_sigmask(SIG_BLOCK, &signals, &before);
    gw_time end = gw_deadline_after(milliseconds);
    bool stays = !gw_job_has_ended(node);
    for (gw_time left; stays && (left = end - gw_now()) > 0;) {
        struct timespec pause = gw_timespec(gw_earlier(left, GW_TICK_MS * GW_MILLISECOND));
        stays = sigtimedwait(&signals, NULL, &pause) < 0 && !gw_job_has_ended(node);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return stays;
}
