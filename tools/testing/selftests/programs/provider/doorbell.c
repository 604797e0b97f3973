// SPDX-License-Identifier: GPL-2.0
/* The doorbell that our provider uses on rxe_rs, as another provider would call it. */
#include <rdma/rdma_user_ioctl_cmds.h>
#include <rdma/rdma_user_rxe_rs.h>
#include <sys/ioctl.h>

#include "../fixture/fixture.h"

/* Returns the errno. */
static int ring(uint32_t handle)
{
	struct {
		struct ib_uverbs_ioctl_hdr header;
		struct ib_uverbs_attr qp;
	} command = {
		.header = {
			.length = sizeof(command),
			.object_id = UVERBS_OBJECT_QP,
			.method_id = RXE_RS_METHOD_QP_DOORBELL,
			.num_attrs = 1,
			.driver_id = RDMA_DRIVER_RXE,
		},
		.qp = { .attr_id = RXE_RS_ATTR_QP_DOORBELL_HANDLE, .data = handle },
	};

	return ioctl(requester.context->cmd_fd, RDMA_VERBS_IOCTL, &command) ? errno : 0;
}

TEST(rxe_rs_has_a_doorbell_method_for_qps_that_can_send)
{
	open_pair();
	CHECK_EQ(ring(requester.qp->handle), EINVAL);
	connect_ends();
	CHECK_EQ(ring(requester.qp->handle), 0);
	CHECK_EQ(ring(requester.pd->handle), EINVAL);
	CHECK_EQ(ring(1000), ENOENT);
	expect_working_pair();
}
