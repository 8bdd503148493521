/* Giving a learner its copy while the tablet is in use.
 *
 * The learner hears every change from the start, and passes over those to parts that it lacks. The
 * primary puts the tablet's pieces among the changes, a few at a time and each as it is at that
 * point. So a piece takes the place of whatever the learner had made of it, and stays right from
 * then on. */
#pragma once

#include "server/tablet/tablet.h"

/* For the upkeep, with the chain as it has just been. Returns whether the learner has it all. */
bool gw_lesson_continue(gw_tablet *tablet, const gw_replica *seen);
