/* SPDX-License-Identifier: GPL-2.0 */
/* What the manual says of the profile in force, which the suite passes in the environment. */
#ifndef PROFILE_H
#define PROFILE_H

#include "../fixture/fixture.h"

/* A row of the manual's tables, such as "max_qp_wr" or "Tag matching". */
uint64_t limit(const char *row);
bool has(const char *row);

/* Opens a pair of RC QPs that fits every profile, and returns what the requester's device reports. */
struct ibv_device_attr_ex open_small_pair(void);

/* For a verb that returns an object. */
#define REFUSED(call, error)                                                               \
	do {                                                                               \
		CHECK(!(call));                                                            \
		CHECK_EQ(errno, error);                                                    \
	} while (0)

#endif
