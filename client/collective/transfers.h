/* Moving elements between two ranks. The getter asks for them, and so says where they are to land
 * and how many may be on their way. The giver answers its letters in their order. */
#pragma once

#include "client/collective/group.h"

/* Some of a buffer's bytes. With no buffer they have only a length. */
typedef struct gw_stretch {
    gw_buffer *buffer;
    size_t offset, length;
} gw_stretch;

gw_stretch gw_stretch_of(const gw_tensor *contiguous);

static inline char *gw_stretch_bytes(gw_stretch stretch)
{
    return stretch.buffer->bytes + stretch.offset;
}

/* For as many bytes as the place has, which are not 0. Both sides number what passes between
 * them in a collective, from 0. */
gw_future *gw_transfer_ask(gw_scope *scope, gw_group *group, size_t from, size_t number,
                           gw_stretch place);
/* Waits until they are in the place. If that has no buffer, gives one that the future holds. */
gw_stretch gw_transfer_take(gw_scope *scope, gw_group *group, gw_future *asked, gw_stretch place);

/* Waits to be asked, and sends them with no copy. */
void gw_transfer_give(gw_scope *scope, gw_group *group, size_t to, size_t number, gw_stretch bytes);

/* A getter says when it has all that it asked for. That acknowledges it too, so the giver's channel
 * lets go of it. */
void gw_transfer_thank(gw_scope *scope, gw_group *group, size_t giver);
void gw_transfer_await_thanks(gw_scope *scope, gw_group *group, size_t getter);

/* For when all transfers are over, and their scopes have ended. The thread that moved a piece may
 * hold it a moment longer, and a write to its tensor would then copy the whole. This waits for that
 * thread, but not for long, since the copy is harmless. */
void gw_transfers_settle(gw_scope *scope, const gw_group *group);
