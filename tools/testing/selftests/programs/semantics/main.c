// SPDX-License-Identifier: GPL-2.0
/* Runs one TEST() of the program that it is linked into, between two devices or within one. */
#include "fixture.h"

extern const struct test __start_tests[], __stop_tests[];

int main(int argc, char **argv)
{
	for (const struct test *test = __start_tests; test < __stop_tests; test++) {
		if (argc == 1)
			puts(test->name);
		if (argc != 6 || strcmp(argv[1], test->name))
			continue;
		sites[0] = (struct site){ argv[2], atoi(argv[3]) };
		sites[1] = (struct site){ argv[4], atoi(argv[5]) };
		settings = default_settings;
		CONTEXT("%s", test->name);
		test->run();
		return 0;
	}
	if (argc == 1)
		return 0;
	fprintf(stderr, "Usage: %s [TEST DEVICE GID_INDEX DEVICE GID_INDEX]\n"
			"Without arguments, lists the tests.\n", argv[0]);
	return 2;
}
