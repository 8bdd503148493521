/* Keeps a copy's rounds like its primary's, but for the pushes and pulls that still wait there.
 * Their callers send those again. */
#pragma once

#include "server/part.h"

/* These four need the lock of the part's rounds. */
void gw_note_seat(gw_part *part, const gw_seat *seat);
void gw_note_member(gw_part *part, uint32_t member);
void gw_note_accepted(gw_part *part, const gw_ticket *push);
void gw_note_first_members(gw_part *part);

/* Notes all that a new copy needs to know of them. */
void gw_note_rounds(gw_part *part);
/* On a copy: brings about a GW_EFFECT_SEAT, GW_EFFECT_ACCEPT or GW_EFFECT_CLOSE. */
void gw_mirror_rounds(gw_scope *scope, gw_part *part, gw_effect kind, gw_args details);
