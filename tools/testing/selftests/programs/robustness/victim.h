/* SPDX-License-Identifier: GPL-2.0 */
/* QPs on the second site that believe the sender of forged packets. */
#ifndef VICTIM_H
#define VICTIM_H

#include "forge.h"
#include "target.h"

/* A victim's region, which has as many unregistered bytes before and after it. */
#define REGION_SIZE 8192

void victim_open(struct target *victim, enum transport transport);
/* Makes it as good as new, with receives posted and its region zero. */
void victim_revive(struct target *victim);
void expect_guards_intact(const struct target *victim);

/* A packet that the victim would take first: 8 bytes, or a path MTU, at the start of its region. */
struct fields plausible(const struct target *victim, enum operation operation);

#endif
