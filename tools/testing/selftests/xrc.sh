#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# XRC through our provider. The tests are in programs/xrc.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

rxe-pair up
check_on_paths xrc "namespaces ipv4" "one_device ipv6"
check "the example in the manual" example xrc \
	$'SRQ 0 got "first"\nSRQ 1 got "second"'

impair_pair
for family in ipv4 ipv6; do
	use_path namespaces $family
	check "5 % loss $family four_processes_share_a_target" \
		losing_both_ways on_path xrc four_processes_share_a_target
done
finish
