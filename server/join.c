/* Joining is in this layer because a node must offer the parameter service before anyone hears of
 * it. */
#include "proto/store/membership.h"
#include "server/modules.h"
#include "server/parameters.h"
#include "server/tablet/steward.h"

gw_status gw_node_join(gw_node *node)
{
    if (!node)
        return gw_error_repeat_last();
    gw_error error = {0};
    if (!gw_node_begin(node, &error))
        return gw_error_report(&error);
    if (gw_parameters_attach(node, &error) && gw_modules_attach(node, &error) &&
        gw_membership_join(node, &error))
        gw_check_replicas(node, &error);
    if (error.status != GW_OK)
        gw_node_end(node, &error);
    return gw_error_report(&error);
}
