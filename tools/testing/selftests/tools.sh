#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The unmodified utilities of rdma-core and perftest.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

devinfo() {
	local report
	report=$(inside ns0 ibv_devinfo -v -d rxe0)
	grep -E 'state:\s+PORT_ACTIVE' <<<"$report"
	grep -E 'active_mtu:\s+4096' <<<"$report"
	grep -E 'link_layer:\s+Ethernet' <<<"$report"
	grep -F '::ffff:10.0.0.1, RoCE v2' <<<"$report"
	grep -F 'fd00::1, RoCE v2' <<<"$report"
}

checked_rping() {
	start_inside "ns$server" rping -s -V -C 10 -S 5000 -a "$server_address"
	wait_until listening_on_cm
	inside ns0 rping -c -v -V -C 10 -S 5000 -a "$server_address" >/tmp/pings
	wait $!
	equal "$(grep -c '^ping data' /tmp/pings)" 10
}

cm_example() {
	start_inside "ns$server" "$@" -b "$server_address"
	wait_until listening_on_cm
	inside ns0 "$@" -s "$server_address"
	wait $!
}

rxe-pair up
check ibv_devinfo devinfo
for path in namespaces one_device; do
	for family in ipv4 ipv6; do
		use_path $path $family
		check "$path $family ibv_rc_pingpong" pingpong ibv_rc_pingpong -n 50
		check "$path $family ibv_rc_pingpong with events" pingpong ibv_rc_pingpong -n 50 -e -N
		check "$path $family ibv_ud_pingpong" pingpong ibv_ud_pingpong -n 50
		check "$path $family rping" checked_rping
		check "$path $family ucmatose" cm_example ucmatose -c 4
		check "$path $family udaddy" cm_example udaddy
		for tool in ib_{send,write,read,atomic}_{bw,lat}; do
			check "$path $family $tool" perftest "$tool" tcp
			check "$path $family $tool with rdma_cm" perftest "$tool" cm
		done
	done
done
finish
