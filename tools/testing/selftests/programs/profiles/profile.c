// SPDX-License-Identifier: GPL-2.0
/* Reads the expected profile, and opens devices within it. */
#include "profile.h"

/* $PROFILE has a line "ROW=VALUE" for each row. */
static const char *cell(const char *row)
{
	const char *line;
	char start[64];

	snprintf(start, sizeof(start), "\n%s=", row);
	CHECK(getenv("PROFILE") && (line = strstr(getenv("PROFILE"), start)));
	return line + strlen(start);
}

uint64_t limit(const char *row)
{
	return strncmp(cell(row), "any", 3) ? strtoull(cell(row), NULL, 0) : UINT64_MAX;
}

bool has(const char *row)
{
	return !strncmp(cell(row), "yes", 3);
}

struct ibv_device_attr_ex open_small_pair(void)
{
	struct ibv_device_attr_ex device = {};

	settings.sges = 1;
	settings.inline_size = 0;
	settings.rd_atomic = 1;
	settings.buffer_size = 1 << 16;
	open_pair();
	CHECK_EQ(ibv_query_device_ex(requester.context, NULL, &device), 0);
	return device;
}
