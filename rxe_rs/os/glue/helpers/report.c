// SPDX-License-Identifier: GPL-2.0
/* Tracepoints and dynamic debug */

#include "../trace.h"

void rdma_rs_trace_send(const struct ib_device *device, u32 qpn, u8 opcode, u32 psn, u32 len,
			u8 syndrome)
{
	trace_rxe_rs_send(device, qpn, opcode, psn, len, syndrome);
}

void rdma_rs_trace_receive(const struct ib_device *device, u32 qpn, u8 opcode, u32 psn, u32 len,
			   u8 syndrome)
{
	trace_rxe_rs_receive(device, qpn, opcode, psn, len, syndrome);
}

void rdma_rs_trace_retransmit(const struct ib_device *device, u32 qpn, u32 psn, const char *cause)
{
	trace_rxe_rs_retransmit(device, qpn, psn, cause);
}

void rdma_rs_trace_qp_state(const struct ib_device *device, u32 qpn, u32 from, u32 to)
{
	trace_rxe_rs_qp_state(device, qpn, from, to);
}

void rdma_rs_report_drop(const struct ib_device *device, u32 qpn, u32 packets, const char *reason)
{
	trace_rxe_rs_drop(device, qpn, packets, reason);
	pr_debug(KBUILD_MODNAME ": %.*s qp %u: dropped %u: %s\n", IB_DEVICE_NAME_MAX, device->name,
		 qpn, packets, reason);
}

void rdma_rs_report_reason(const char *reason, int len)
{
	pr_debug(KBUILD_MODNAME ": %s[%d]: refused: %.*s\n", current->comm, current->pid, len, reason);
}

void rdma_rs_report_refusal(const char *verb, int len, int error)
{
	pr_debug(KBUILD_MODNAME ": %s[%d]: refused %.*s with %pe\n", current->comm, current->pid,
		 len, verb, ERR_PTR(error));
}
