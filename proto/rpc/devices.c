#include "proto/rpc/devices.h"

#include "base/text.h"
#include "kernels/cuda/memory.h"
#include "kernels/device.h"

typedef struct mapping {
    char peer[GW_MAX_NODE_NAME + 1];
    gw_device theirs, ours;
} mapping;

/* Fixed once the node has joined. The last that fits counts. */
typedef GW_ARRAY(mapping) device_map;

void gw_end_if_gpu_has_failed(gw_node *node)
{
    gw_device device = node->settings.device;
    if (!gw_is_gpu(device) || node->settings.role != GW_ROLE_SERVER ||
        !gw_gpu_at(device)->has_failed)
        return;
    gw_error fate = {0};
    gw_gpu_check(gw_gpu_at(device), GW_CUDA_DONE, &fate);
    gw_node_end(node, &fate);
}

static void on_tick(gw_node *node, void *state)
{
    (void)state;
    gw_end_if_gpu_has_failed(node);
}

static void count(gw_node *node, void *state, gw_row *counters)
{
    (void)state;
    gw_device device = node->settings.device;
    if (gw_is_gpu(device))
        gw_add_counter(counters, "gpu_bytes", gw_gpu_used_bytes(gw_gpu_at(device)));
}

static void on_free(void *state)
{
    GW_CLEAR(*(device_map *)state);
}

static const gw_service service = {
    .size = sizeof(device_map), .on_tick = on_tick, .on_free = on_free, .count = count};

static gw_device map_device(gw_scope *scope, uint32_t from, gw_device theirs, gw_device usual)
{
    const device_map *map = gw_node_service(scope->node, &service);
    const char *peer = map->count ? gw_node_name_of(scope->node, from) : "";
    for (size_t i = map->count; i-- > 0;) {
        if (map->items[i].theirs == theirs && strcmp(map->items[i].peer, peer) == 0)
            return map->items[i].ours;
    }
    return usual;
}

bool gw_devices_attach(gw_node *node, gw_error *error)
{
    node->codec.own_id = &node->id;
    node->codec.map_device = map_device;
    return gw_node_attach(node, &service, error);
}

gw_status gw_node_map_device(gw_node *node, const char *peer, const char *theirs, const char *ours)
{
    if (!node)
        return gw_error_repeat_last();
    gw_error error = {0};
    mapping added;
    if (!gw_check_node_name(peer, &error) ||
        !gw_device_read_foreign(theirs, &added.theirs, &error) ||
        !gw_device_open(ours, &added.ours, &error))
        return gw_error_report(&error);
    gw_text_copy(added.peer, sizeof added.peer, peer);
    device_map *map = gw_node_service(node, &service);
    pthread_mutex_lock(&node->lock);
    if (node->stage != GW_NODE_NEW)
        gw_error_set(&error, GW_ERR_INVALID, "devices are mapped before gw_node_join");
    else if (!GW_PUSH(*map, added))
        gw_error_no_memory(&error);
    pthread_mutex_unlock(&node->lock);
    return gw_error_report(&error);
}
