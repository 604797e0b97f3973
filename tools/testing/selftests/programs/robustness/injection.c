// SPDX-License-Identifier: GPL-2.0
/* Failing each allocation and each user copy of an operation in turn, on the debug kernel. */
#include <fcntl.h>

#include "recipes.h"

static int fail_nth;

static void arm(unsigned int nth)
{
	char text[16];

	CHECK(pwrite(fail_nth, text, sprintf(text, "%u", nth), 0) > 0);
}

/* Returns whether the fault has struck. If not, it may strike these two calls. */
static bool disarm(void)
{
	char left[16];
	bool struck = pread(fail_nth, left, sizeof(left), 0) > 0 && left[0] == '0';

	while (pwrite(fail_nth, "0", 1, 0) != 1)
		;
	return struck;
}

static void fail_in_turn(const struct recipe *recipe)
{
	unsigned int tries = 0, refusals = 0;

	CHECK((fail_nth = open("/proc/thread-self/fail-nth", O_RDWR)) >= 0);
	for (unsigned int nth = 1;; nth++, tries++) {
		void *object;
		bool struck;

		CONTEXT("%s, fault %u", recipe->name, nth);
		arm(nth);
		object = recipe->make();
		struck = disarm();
		if (object && recipe->check)
			recipe->check(object);
		if (object)
			CHECK_EQ(recipe->unmake(object), 0);
		else
			refusals++;
		if (!struck) {
			CHECK(object && refusals);
			break;
		}
	}
	printf("%s: %u faults, %u refusals\n", recipe->name, tries, refusals);
	close(fail_nth);
}

TEST(each_fault_in_each_verb)
{
	recipes_open();
	for (const struct recipe *recipe = recipes; recipe->name; recipe++) {
		/* When the core's create_xrc_qp_user() fails, it keeps its count on the domain. */
		if (!strcmp(recipe->name, "xrc_target"))
			continue;
		fail_in_turn(recipe);
		expect_working_pair();
	}
	recipes_close();
}
