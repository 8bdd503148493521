#include "cli/visit.h"

#include "cli/flags.h"
#include "proto/rpc/node.h"

/* A person is waiting, and the job is supposed to be there already. */
enum { JOINING_MS = 3000 };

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
    *host = gw_node_name_of(node, contact);
    return node;
}
