#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Allocations and user copies that fail. Needs the debug kernel, whose checkers are the judges.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

FAULTS=/sys/kernel/debug
TIME_LIMIT=0 # That of vm is left.
KTAP_VERBOSE=yes

# set_allocators FILE VALUE
set_allocators() {
	echo "$2" | tee $FAULTS/{failslab,fail_page_alloc}/"$1" >/dev/null
}

# soak_with_faults SEED
soak_with_faults() {
	set_allocators probability 3
	SEED=$1 SOAK_SECONDS=2 on_path robustness soak
	set_allocators probability 0
}

# The data path allocates in softirqs, which belong to no task, so there the faults are random.
traffic_with_atomic_allocations_failing() {
	local unsent
	unsent=$(counter rxe0 send_err)
	set_allocators ignore-gfp-wait Y
	set_allocators times 1000000
	soak_with_faults 1
	# Batches come from caches, and may never meet a fault. Splitting them allocates for each packet.
	inside ns0 ethtool --offload veth0 tx-udp-segmentation off
	soak_with_faults 2
	[ "$(cat "$FAULTS/failslab/times")" -lt 999900 ]
	[ "$(counter rxe0 send_err)" -gt "$unsent" ]
}

echo 1 >/sys/kernel/rcu_expedited
echo 0 | tee $FAULTS/{failslab,fail_page_alloc,fail_usercopy}/verbose >/dev/null
echo 0 >$FAULTS/fail_page_alloc/min-order
echo N >$FAULTS/fail_page_alloc/ignore-gfp-highmem
set_allocators ignore-gfp-wait N
rxe-pair up
use_path namespaces ipv4

check "each fault in each verb" on_path robustness each_fault_in_each_verb
check "traffic with atomic allocations failing" traffic_with_atomic_allocations_failing
finish
