/* Faults on request: a node drops, delays or repeats chosen packets as it sends them. That happens
 * below the channels, as it would on a network. docs/running.md has the syntax. */
#pragma once

#include "proto/link/packet.h"

typedef struct gw_faults gw_faults;

/* NULL, with the reason, if the rules are wrong. */
gw_faults *gw_faults_parse(const char *rules, gw_error *error);
void gw_faults_destroy(gw_faults *faults);

/* How many times to send the packet now. One that is delayed is kept for gw_faults_release. */
int gw_faults_decide(gw_faults *faults, uint32_t to, const gw_packet *packet);

/* A tick has passed: hands over the delayed packets that are due. */
void gw_faults_release(gw_faults *faults,
                       void (*send)(void *data, uint32_t to, const gw_packet *packet), void *data);
