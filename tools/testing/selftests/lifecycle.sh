#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: lifecycle.sh [PATTERN [ROUNDS]]
#
# Loading and unloading.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

ROUNDS=${2:-$((RXE_SLOWDOWN > 1 ? 100 / RXE_SLOWDOWN : 20))}
# What the kernel says when the host has kept a vCPU waiting.
HOST_NOISE='hrtimer: interrupt took\|clocksource\|hogged CPU\|sched: .*throttling'

add_devices() {
	inside ns0 rdma link add rxe0 type rxe netdev veth0
	inside ns1 rdma link add rxe1 type rxe netdev veth1
}

delete_devices() {
	rdma link delete rxe0
	rdma link delete rxe1
}

load_add_traffic_delete_unload() {
	local round
	dmesg --clear
	for ((round = 0; round < ROUNDS; round++)); do
		rxe-driver load
		add_devices
		# The same addresses get the same GID indices each time, and looking is slow.
		((round % (ROUNDS / 2))) || use_path namespaces "ipv$((round ? 6 : 4))"
		traffic -s "$round" send read
		delete_devices
		rxe-driver unload
	done
	equal "$(dmesg --level=emerg,alert,crit,err,warn | grep -v "$HOST_NOISE")" ""
}

unload_removes_devices() {
	rxe-driver load
	add_devices
	use_path namespaces ipv4
	traffic mixed
	rxe-driver unload
	equal "$(ls /sys/class/infiniband)$(inside ns0 ss -Hlun)" ""
}

refused_beside_rdma_rxe() {
	rxe-driver load rdma_rxe
	add_devices
	use_path namespaces ipv4
	dmesg --clear
	refused rxe-driver load rxe_rs 2>/tmp/refusal
	grep 'Device or resource busy' /tmp/refusal
	dmesg | grep rdma_rxe
	[ ! -d /sys/module/rxe_rs ]
	traffic mixed
	delete_devices
	rxe-driver unload rdma_rxe
}

nothing_is_autoloaded() {
	refused inside ns0 rdma link add rxe0 type rxe netdev veth0
	[ ! -d /sys/module/rdma_rxe ]
}

rxe-pair up
delete_devices
rxe-driver unload

check "the lab loads no driver unasked" nothing_is_autoloaded
check "$ROUNDS rounds leave a clean log" load_add_traffic_delete_unload
check "unloading removes devices and sockets" unload_removes_devices
if [ "$RXE_DRIVER" = rxe_rs ]; then
	check "loading beside rdma_rxe is refused" refused_beside_rdma_rxe
fi
finish
