#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# What is on the wire after real segmentation, judged by scapy, and what GRO makes of it.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

captured_traffic() {
	local workloads=("${EACH_OPERATION[@]}" ud)
	start_inside ns1 "$PROGRAMS/traffic" -d rxe1 -g "$server_gid" "${workloads[@]}"
	inside ns0 "$SELFTESTS/check_capture.py" veth0 \
		"$PROGRAMS/traffic" -d rxe0 -g "$client_gid" -c "$server_ipv4" "${workloads[@]}"
	wait $!
}

offloads() {
	inside ns0 ethtool --offload veth0 "$@" >/dev/null
	inside ns1 ethtool --offload veth1 "$@" >/dev/null
}

rxe-pair up
# The stack splits batches for the first. For the second, the driver makes none of long packets.
for sending in segmentation "single packets"; do
	offloads gro off tx-udp-segmentation off
	[ "$sending" = segmentation ] || no_offloads
	for family in ipv4 ipv6; do
		use_path namespaces $family
		check "capture of $sending $family" captured_traffic
	done

	offloads gro on tso off
	for family in ipv4 ipv6; do
		use_path namespaces $family
		check "$sending then GRO $family" traffic "${RC_WORKLOADS[@]}" "${UD_WORKLOADS[@]}" large
	done
done
finish
