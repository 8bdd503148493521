/* CURVE encryption. Both ends derive their key pairs from the job's key, so there is nothing more
 * to hand out, and a listener lets in only the one client key. */
#pragma once

#include "proto/link/key.h"

enum { GW_CURVE_KEY_SIZE = 32 };

typedef struct gw_curve_pair {
    unsigned char public[GW_CURVE_KEY_SIZE], secret[GW_CURVE_KEY_SIZE];
} gw_curve_pair;

typedef struct gw_curve {
    gw_curve_pair listener, dialler;
} gw_curve;

void gw_curve_derive(const gw_job_key *key, gw_curve *curve);

/* For a ZeroMQ socket that has yet to bind or connect. On failure errno says why. */
bool gw_curve_apply(const gw_curve *curve, void *socket, bool is_listener);

/* Without a REP socket bound here, a CURVE listener would admit any client. */
#define GW_CURVE_GATE "inproc://zeromq.zap.01"

/* Answers all that is waiting on that socket. */
void gw_curve_keep_gate(const gw_curve *curve, void *gate);
