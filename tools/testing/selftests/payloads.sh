#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Checked payloads on a clean link with the default offloads.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

rxe-pair up
for path in namespaces one_device; do
	for family in ipv4 ipv6; do
		use_path $path $family
		for mtu in "${MTUS[@]}"; do
			check "$path $family mtu $mtu" \
				traffic -m "$mtu" -s "$mtu" "${RC_WORKLOADS[@]}" "${UD_WORKLOADS[@]}"
		done
		check "$path $family extended interfaces" \
			traffic -x "${RC_WORKLOADS[@]}" "${UD_WORKLOADS[@]}" deep
		check "$path $family deep queues" traffic deep
		check "$path $family large messages" traffic -m 4096 large
	done
done
use_path namespaces ipv4
check "namespaces ipv4 large messages at mtu 256" traffic -m 256 large
finish
