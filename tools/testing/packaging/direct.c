// SPDX-License-Identifier: GPL-2.0
/* Built against what is installed, as a user's program would be. */

#include <infiniband/rxedv.h>

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;

	return !context || rxedv_version(context) != RXEDV_VERSION;
}
