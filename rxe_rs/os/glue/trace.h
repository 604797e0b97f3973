/* SPDX-License-Identifier: GPL-2.0 */

/* The trace events of the rxe_rs system, which os/rdma/trace.rs raises. */

#undef TRACE_SYSTEM
#define TRACE_SYSTEM rxe_rs

#if !defined(RXE_RS_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define RXE_RS_TRACE_H

#include <linux/tracepoint.h>
#include <rdma/ib_verbs.h>

/* dev_name() would not be safe beside a rename. This copy of the name is. */
#define DEVICE_FIELDS __array(char, device, IB_DEVICE_NAME_MAX) __field(u32, qpn)
#define ASSIGN_DEVICE (strscpy(__entry->device, device->name), __entry->qpn = qpn)

#define show_operation(opcode) __print_symbolic((opcode) & 0x1f,				\
	{ 0x00, "SEND_FIRST" }, { 0x01, "SEND_MIDDLE" }, { 0x02, "SEND_LAST" },			\
	{ 0x03, "SEND_LAST_IMM" }, { 0x04, "SEND_ONLY" }, { 0x05, "SEND_ONLY_IMM" },		\
	{ 0x06, "WRITE_FIRST" }, { 0x07, "WRITE_MIDDLE" }, { 0x08, "WRITE_LAST" },		\
	{ 0x09, "WRITE_LAST_IMM" }, { 0x0a, "WRITE_ONLY" }, { 0x0b, "WRITE_ONLY_IMM" },		\
	{ 0x0c, "READ" }, { 0x0d, "RESPONSE_FIRST" }, { 0x0e, "RESPONSE_MIDDLE" },		\
	{ 0x0f, "RESPONSE_LAST" }, { 0x10, "RESPONSE_ONLY" }, { 0x11, "ACK" },			\
	{ 0x12, "ATOMIC_ACK" }, { 0x13, "COMPARE_SWAP" }, { 0x14, "FETCH_ADD" },		\
	{ 0x16, "SEND_LAST_INV" }, { 0x17, "SEND_ONLY_INV" }, { 0x1c, "FLUSH" },		\
	{ 0x1d, "ATOMIC_WRITE" })

#define show_transport(opcode) __print_symbolic((opcode) >> 5,					\
	{ 0, "RC" }, { 1, "UC" }, { 3, "UD" }, { 5, "XRC" })

/* The low bits of an ACK or an RNR NAK are a count or a time. */
#define show_syndrome(syndrome) ((syndrome) < 0x20 ? "" :					\
	(syndrome) < 0x40 ? " nak=receiver-not-ready" : __print_symbolic(syndrome,		\
	{ 0x60, " nak=sequence" }, { 0x61, " nak=invalid-request" }, { 0x62, " nak=access" },	\
	{ 0x63, " nak=operation" }, { 0x7f, " nak=reserved" }))

#define show_state(state) __print_symbolic(state, { 0, "RESET" }, { 1, "INIT" }, { 2, "RTR" },	\
	{ 3, "RTS" }, { 4, "SQD" }, { 5, "SQE" }, { 6, "ERR" })

DECLARE_EVENT_CLASS(rxe_rs_packet,
	TP_PROTO(const struct ib_device *device, u32 qpn, u8 opcode, u32 psn, u32 len, u8 syndrome),
	TP_ARGS(device, qpn, opcode, psn, len, syndrome),
	TP_STRUCT__entry(
		DEVICE_FIELDS
		__field(u32, psn)
		__field(u32, len)
		__field(u8, opcode)
		__field(u8, syndrome)
	),
	TP_fast_assign(
		ASSIGN_DEVICE;
		__entry->psn = psn;
		__entry->len = len;
		__entry->opcode = opcode;
		__entry->syndrome = syndrome;
	),
	TP_printk("%s qp=%u %s_%s psn=%u len=%u%s", __entry->device, __entry->qpn,
		  show_transport(__entry->opcode), show_operation(__entry->opcode), __entry->psn,
		  __entry->len, show_syndrome(__entry->syndrome))
);

DEFINE_EVENT(rxe_rs_packet, rxe_rs_send,
	TP_PROTO(const struct ib_device *device, u32 qpn, u8 opcode, u32 psn, u32 len, u8 syndrome),
	TP_ARGS(device, qpn, opcode, psn, len, syndrome)
);

DEFINE_EVENT(rxe_rs_packet, rxe_rs_receive,
	TP_PROTO(const struct ib_device *device, u32 qpn, u8 opcode, u32 psn, u32 len, u8 syndrome),
	TP_ARGS(device, qpn, opcode, psn, len, syndrome)
);

TRACE_EVENT(rxe_rs_retransmit,
	TP_PROTO(const struct ib_device *device, u32 qpn, u32 psn, const char *cause),
	TP_ARGS(device, qpn, psn, cause),
	TP_STRUCT__entry(
		DEVICE_FIELDS
		__field(u32, psn)
		__string(cause, cause)
	),
	TP_fast_assign(
		ASSIGN_DEVICE;
		__entry->psn = psn;
		__assign_str(cause);
	),
	TP_printk("%s qp=%u psn=%u cause=%s", __entry->device, __entry->qpn, __entry->psn,
		  __get_str(cause))
);

TRACE_EVENT(rxe_rs_drop,
	TP_PROTO(const struct ib_device *device, u32 qpn, u32 packets, const char *reason),
	TP_ARGS(device, qpn, packets, reason),
	TP_STRUCT__entry(
		DEVICE_FIELDS
		__field(u32, packets)
		__string(reason, reason)
	),
	TP_fast_assign(
		ASSIGN_DEVICE;
		__entry->packets = packets;
		__assign_str(reason);
	),
	TP_printk("%s qp=%u packets=%u: %s", __entry->device, __entry->qpn, __entry->packets,
		  __get_str(reason))
);

TRACE_EVENT(rxe_rs_qp_state,
	TP_PROTO(const struct ib_device *device, u32 qpn, u32 from, u32 to),
	TP_ARGS(device, qpn, from, to),
	TP_STRUCT__entry(
		DEVICE_FIELDS
		__field(u32, from)
		__field(u32, to)
	),
	TP_fast_assign(
		ASSIGN_DEVICE;
		__entry->from = from;
		__entry->to = to;
	),
	TP_printk("%s qp=%u %s -> %s", __entry->device, __entry->qpn, show_state(__entry->from),
		  show_state(__entry->to))
);

#endif /* RXE_RS_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH os/glue
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
