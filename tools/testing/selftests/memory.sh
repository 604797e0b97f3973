#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The memory verbs and timestamps of our provider. The tests are in programs/memory.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

# A program must not be told of what its provider cannot do.
advertised_only_to_our_provider() {
	local news='max_num_tags|device memory|hca_core_clock'
	equal "$(inside ns0 ibv_devinfo -v -d rxe0 | grep -cE "$news")" 3
	RDMAV_DRIVERS=rxe inside ns0 ibv_devinfo -v -d rxe0 >/tmp/stock
	refused grep -E "$news" /tmp/stock
}

rxe-pair up
use_path namespaces ipv4
check_tests memory
check advertised_only_to_our_provider advertised_only_to_our_provider
check "the example in the manual" example memory \
	$'counter: 42\nread back: 42'
finish
