/* Puts a node together from the layers. Every node is a client, servers too. */
#include "autograd/backward.h"
#include "autograd/context.h"
#include "autograd/holders.h"
#include "autograd/ops.h"
#include "client/checkpoint/checkpoint.h"
#include "client/clip.h"
#include "client/collective/mailbox.h"
#include "client/gradients.h"
#include "client/monitor/scalars.h"
#include "client/parameter.h"
#include "client/rounds.h"
#include "client/step.h"
#include "proto/store/discovery.h"
#include "proto/store/membership.h"
#include "rref/remote.h"
#include "train/atlas.h"
#include "train/dispatch.h"

gw_node *gw_node_create(const gw_node_options *options)
{
    gw_error error = {0};
    gw_node *node = gw_node_open_in_job(options, &error);
    if (node) {
        node->codec.types[GW_EXTENSION_PARAMETER] = &gw_parameter_type.wire;
        if (gw_membership_attach(node, &error) && gw_references_attach(node, &error) &&
            gw_contexts_attach(node, &error) && gw_ops_attach(node, &error) &&
            gw_holders_attach(node, &error) && gw_backward_attach(node, &error) &&
            gw_gradients_attach(node, &error) && gw_step_attach(node, &error) &&
            gw_clip_attach(node, &error) && gw_directory_attach(node, &error) &&
            gw_atlas_attach(node, &error) && gw_dispatch_attach(node, &error) &&
            gw_rounds_attach(node, &error) && gw_loading_attach(node, &error) &&
            gw_groups_attach(node, &error) && gw_scalars_attach(node, &error))
            return node;
        gw_node_destroy(node, &error);
    }
    gw_error_report(&error);
    return NULL;
}
