#include "cli/visit.h"

#include "base/text.h"
#include "cli/flags.h"
#include "proto/rpc/node.h"

/* A person is waiting, and the job is supposed to be there already. */
enum { JOINING_MS = 3000, POLL_MS = 5 };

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
           gw_pool_pause(&scope, POLL_MS))
        continue;
    gw_scope_clear(&scope);
}

gw_node *gw_visit(const char *address, bool encrypt, const char **host)
{
    gw_node *node =
        gw_node_create(&GW_NODE_OPTIONS(.join = address, .listen = "none", .role = GW_ROLE_TOOL,
                                        .encrypt = encrypt, .timeout_ms = JOINING_MS));
    if (gw_node_join(node) != GW_OK) {
        gw_complain("%s", gw_last_error());
        gw_node_close(node);
        return NULL;
    }
    pthread_mutex_lock(&node->lock);
    node->settings.timeout_ms = GW_NODE_OPTIONS().timeout_ms;
    uint32_t contact = gw_transport_first_contact(node->transport);
    pthread_mutex_unlock(&node->lock);
    await_launched_servers(node, address);
    *host = gw_node_name_of(node, contact);
    return node;
}
