/* SPDX-License-Identifier: GPL-2.0 */
/* Makes each kind of object, on the fixture's responder. */
#ifndef RECIPES_H
#define RECIPES_H

#include "target.h"

struct recipe {
	const char *name;
	/* Returns NULL, with errno set and nothing left over, if a verb fails. */
	void *(*make)(void);
	int (*unmake)(void *object);
	/* If set, fails unless the object has taken effect. */
	void (*check)(void *object);
};

/* Ends with one that has no name. */
extern const struct recipe recipes[];

/* Connects the pair, and makes what the recipes build on. */
void recipes_open(void);
/* Fails if an object has been left behind. */
void recipes_close(void);

#endif
