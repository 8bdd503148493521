/* The thread behind --restore and --checkpoint. It restores at the job's start, saves now and then,
 * and saves once more at the end. */
#pragma once

#include <gradwire/node.h>

typedef struct gw_keeping {
    const char *restore, *folder; /* each NULL if it is not asked for */
    int64_t every_seconds, keep, longest_pause_seconds;
} gw_keeping;

#define GW_USUAL_KEEPING                                                                           \
    {                                                                                              \
        .every_seconds = 600, .keep = 3, .longest_pause_seconds = 30                               \
    }

#define GW_LONGEST_PAUSE_FLAG(place)                                                               \
    {                                                                                              \
        "longest-pause", "S", "seconds that updates may wait for a save before it gives up",       \
            .number = (place), .high = INT32_MAX                                                   \
    }

/* clang-format off */
#define GW_KEEPING_FLAGS(keeping)                                                                  \
    {"restore", "URI", "start from this checkpoint, or from the latest in this folder",            \
     .text = &(keeping).restore},                                                                  \
    {"checkpoint", "URI", "save to this folder now and then, and at the end",                      \
     .text = &(keeping).folder},                                                                   \
    {"checkpoint-every", "S", "seconds from one save to the next; 0 saves only at the end",        \
     .number = &(keeping).every_seconds, .high = INT32_MAX},                                       \
    {"keep", "N", "how many of the latest checkpoints stay; 0 keeps all",                          \
     .number = &(keeping).keep, .high = INT32_MAX},                                                \
    GW_LONGEST_PAUSE_FLAG(&(keeping).longest_pause_seconds)
/* clang-format on */

typedef struct gw_keeper gw_keeper;

/* Before the node joins. A restore waits for so many servers. NULL after a complaint. */
gw_keeper *gw_keeper_create(gw_node *node, const gw_keeping *keeping, int64_t servers);

/* Once the node has joined. False after a complaint. */
bool gw_keeper_start(gw_keeper *keeper);

/* A descriptor that is readable once it has ended: because it was asked to, or a restore failed. */
int gw_keeper_ended(const gw_keeper *self);

/* One signal can come by several ways. Those within so long of the first do not cut a save short.
 */
enum { GW_SAME_SIGNAL_MS = 1000 };

typedef enum gw_ending {
    GW_END_AT_ONCE,
    GW_END_ON_SIGNAL, /* it first saves, if the job has a folder and is not still being restored */
    GW_END_WHEN_DONE  /* it finishes any restore, and then saves */
} gw_ending;
void gw_keeper_ask_to_end(gw_keeper *self, gw_ending ending);

/* Once the node is closed. False if the restore or the last save failed, which it has then said. It
 * accepts NULL. */
bool gw_keeper_close(gw_keeper *keeper);
