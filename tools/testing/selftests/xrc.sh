#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# XRC through our provider. The tests are in programs/xrc.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

example() {
	equal "$(inside ns0 "$PROGRAMS/xrc_example" rxe0 "$client_gid")" \
		$'SRQ 0 got "first"\nSRQ 1 got "second"'
}

lossy() {
	local lost0 lost1
	lost0=$(packets_lost ns0) lost1=$(packets_lost ns1)
	on_path xrc "$1"
	[ "$(packets_lost ns0)" -gt "$lost0" ]
	[ "$(packets_lost ns1)" -gt "$lost1" ]
}

rxe-pair up
check_on_paths xrc "namespaces ipv4" "one_device ipv6"
check "the example in the manual" example

impair_pair
for family in ipv4 ipv6; do
	use_path namespaces $family
	check "5 % loss $family four_processes_share_a_target" lossy four_processes_share_a_target
done
finish
