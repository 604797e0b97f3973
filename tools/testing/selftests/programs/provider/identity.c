// SPDX-License-Identifier: GPL-2.0
#include <dlfcn.h>

#include "../fixture/fixture.h"

/* Prints the library that drives the device, after showing that it can. */
TEST(identify)
{
	Dl_info library;

	connect_pair();
	expect_working_pair();
	CHECK(dladdr(requester.context->ops.post_send, &library));
	puts(library.dli_fname);
}
