#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Checked payloads under 5 % loss each way, with reordering and duplication, and under congestion.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

# An ACK timeout of 67 ms.
lossy_traffic() {
	losing_both_ways traffic -t 14 "$@"
}

# with_queue QDISC...: replaces the faults of both directions.
with_queue() {
	tc -n ns0 qdisc replace dev impaired root handle 1: "$@"
	tc -n ns1 qdisc replace dev impaired root handle 1: "$@"
}

through_a_short_queue() {
	with_queue tbf rate 50mbit burst 8k limit 16k
	lossy_traffic -m 1024 large mixed
}

rxe-pair up
impair veth0 ns0
impair veth1 ns1

for family in ipv4 ipv6; do
	use_path namespaces $family
	check "whole batches $family" lossy_traffic "${RC_WORKLOADS[@]}" mixed
done

# The wire suite shows that these settings yield single packets.
no_offloads
for family in ipv4 ipv6; do
	use_path namespaces $family
	for mtu in "${MTUS[@]}"; do
		check "wire packets $family mtu $mtu" \
			lossy_traffic -m "$mtu" -s "$mtu" "${RC_WORKLOADS[@]}"
	done
done
check "wire packets deep queues, extended interfaces" lossy_traffic -x deep
check "wire packets large messages" lossy_traffic -m 4096 large
check "a slow link with a short queue" through_a_short_queue
finish
