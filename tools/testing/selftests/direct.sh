#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The direct verbs. The tests are in programs/direct.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

offered_only_by_our_provider() {
	equal "$("$SELFTESTS/direct_version.py")" 1
	equal "$(RDMAV_DRIVERS=rxe "$SELFTESTS/direct_version.py")" 0
}

not_offered_on_rdma_rxe() {
	rxe-driver unload
	rxe-driver load rdma_rxe
	inside ns0 rdma link add rxe0 type rxe netdev veth0
	equal "$("$SELFTESTS/direct_version.py")" 0
}

rxe-pair up
use_path namespaces ipv4
check "the example in the manual" example direct \
	$'RC: 3200 messages, the index is now 2944\nraw: 3200 messages, the index is now 2944'
check offered_only_by_our_provider offered_only_by_our_provider
check "the library outlasts dlclose" prints '^1$' "$SELFTESTS/direct_version.py" --probe
last=submitting_fails_once_the_device_is_gone
check_tests direct $last
check $last on_path direct $last
check not_offered_on_rdma_rxe not_offered_on_rdma_rxe
finish
