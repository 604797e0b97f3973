#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Unmodified programs on XRC and SRQs: rdma-core's examples, perftest, libfabric and tshark.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

CAPTURE=/tmp/capture.pcap

# captured COMMAND [ARG...]: leaves the headers of its RoCE packets in $CAPTURE.
captured() {
	local tcpdump
	rm -f /tmp/tcpdump.log
	start_inside ns0 tcpdump -Z root -U --immediate-mode -B 32768 -s "${SNAP:-128}" -i veth0 \
		-w "$CAPTURE" udp port 4791 2>/tmp/tcpdump.log
	tcpdump=$!
	wait_until grep -qs listening /tmp/tcpdump.log
	"$@"
	sleep 0.5
	kill "$tcpdump"
	wait "$tcpdump"
}

# packets TRANSPORT: how many were captured with these top bits of the opcode.
packets() {
	tcpdump -Z root -r "$CAPTURE" --count "udp[8] & 0xe0 = $1" 2>/dev/null | cut -d' ' -f1
}

# over_xrc COMMAND [ARG...]: it sends at least 50 XRC packets, and none of RC.
over_xrc() {
	captured "$@"
	[ "$(packets 0xa0)" -ge 50 ]
	equal "$(packets 0x00)" 0
}

xsrq_pingpong() {
	local clients=3 client pids=()
	start_inside ns1 ibv_xsrq_pingpong -d rxe1 -g "$server_gid" -n 20 -c "$clients" "$@"
	pids+=($!)
	wait_until listening_on_tcp
	for ((client = 0; client < clients; client++)); do
		start_inside ns0 ibv_xsrq_pingpong -d rxe0 -g "$client_gid" -n 20 "$@" "$server_ipv4"
		pids+=($!)
	done
	for client in "${pids[@]}"; do
		wait "$client"
	done
}

# libfabric connects its XRC QPs through rdma_cm.
fabric_pingpong() {
	local command=(env FI_VERBS_PREFER_XRC=1 FI_OFI_RXM_USE_SRX=1 LD_LIBRARY_PATH=/opt/libfabric/lib
		/opt/libfabric/fi_pingpong -p 'verbs;ofi_rxm' -e rdm -c -I 30 -S "$1")
	start_inside ns1 taskset -c 1 "${command[@]}" -d rxe1-xrc
	wait_until listening_on_tcp
	inside ns0 taskset -c 0 "${command[@]}" -d rxe0-xrc "$server_ipv4" | tee /tmp/report
	wait $!
	grep -Eq '^[0-9.]+[km]? +30 +=30 ' /tmp/report
}

dissected() {
	SNAP=2000 captured on_path xrc every_operation >/tmp/srqs
	xargs "$SELFTESTS/check_dissection.py" "$CAPTURE" </tmp/srqs
}

rxe-pair up
use_path namespaces ipv4
# Otherwise a capture counts a whole batch as one packet.
for side in 0 1; do
	inside ns$side ethtool --offload veth$side tx-udp-segmentation off
done
check "ibv_xsrq_pingpong with three clients" over_xrc xsrq_pingpong
check "ibv_xsrq_pingpong with events" over_xrc xsrq_pingpong -e
check ibv_srq_pingpong pingpong ibv_srq_pingpong -n 200
check "ibv_srq_pingpong with events" pingpong ibv_srq_pingpong -n 200 -e
for tool in ib_{send,write,read,atomic}_{bw,lat}; do
	check "$tool -c XRC" over_xrc perftest "$tool" tcp -c XRC
done
check "fi_pingpong, eager" over_xrc fabric_pingpong 1024
check "fi_pingpong, rendezvous" over_xrc fabric_pingpong 262144

no_offloads
check tshark dissected
finish
