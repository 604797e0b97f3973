#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: two-guests.sh PATTERN NIC_DRIVER [QUEUES]
#
# In two guests: checked traffic, teardown and loss over eth0, whose offloads stay as they come.
# shellcheck source=tools/testing/selftests/peers.sh
. "$RXE_CHECKOUT/tools/testing/selftests/peers.sh"

NIC=$2 QUEUES=${3:-}

is_the_nic() {
	prints "^driver: $NIC"$'\n' ethtool --driver eth0
}

# start_writes QPS: returns once WRITEs flow both ways. They go on until they fail or are stopped.
start_writes() {
	local listening=$RXE_SHARED/listening-$meetings before
	before=$(counter rxe0 rcvd_pkts)
	[ "$SELF" = 1 ] || wait_until test -e "$listening"
	# An ACK timeout of a second, as an emulated peer can take longer than perftest's 67 ms.
	ib_write_bw -F -b -q "$1" -t 4 -u 18 -m 4096 -s 32768 -n 10000000 -p $((7000 + meetings)) \
		-d rxe0 -x "$gid" ${server_ipv4:+"$server_ipv4"} &
	writer=$!
	if [ "$SELF" = 1 ]; then
		wait_until prints ":$((7000 + meetings)) " ss -Hltn
		touch "$listening"
	fi
	wait_until has_received $((before + 500))
	meet
}

stop_writes() {
	kill -KILL "$writer" || true
	wait "$writer" || true
}

# has_received PACKETS
has_received() {
	(($(counter rxe0 rcvd_pkts) >= $1))
}

# interrupts input|output: a line for each of virtio's queues.
interrupts() {
	awk -v name="-$1[.][0-9]+$" '$NF ~ name {
		sum = 0
		for (column = 2; $column ~ /^[0-9]+$/; column++)
			sum += $column
		print sum
	}' /proc/interrupts
}

# several_are_busy input|output BEFORE: nothing but the WRITEs causes that many interrupts.
several_are_busy() {
	interrupts "$1" | paste - <(echo "$2") | awk '$1 - $2 >= 30 { busy++ } END { exit busy < 2 }'
}

spreads_over_queues() {
	local input output
	equal "$(compgen -G '/sys/class/net/eth0/queues/tx-*' | wc -l)" "$QUEUES"
	start_writes 16
	if [ "$RXE_DRIVER" = rxe_rs ]; then
		input=$(interrupts input) output=$(interrupts output)
		wait_until several_are_busy input "$input"
		wait_until several_are_busy output "$output"
	fi
	meet
	stop_writes
}

process_killed() {
	kill -KILL "$writer"
}

netdev_down() {
	ip link set eth0 down
}

link_deleted() {
	rdma link delete rxe0
}

nic_driver_unloaded() {
	rmmod "$NIC"
	no_devices
	modprobe "$NIC"
}

module_unloaded() {
	rxe-driver unload
	no_devices
	rxe-driver load
}

# teardown STRIKE: the first guest suffers it under traffic. Afterwards the two can talk again.
teardown() {
	start_writes 4
	[ "$SELF" = 1 ] || "$1"
	meet
	stop_writes
	no_devices || rdma link delete rxe0
	ip address flush dev eth0 scope global
	add_device eth0
	use_family ipv4
	exchange mixed ud
}

add_device eth0
check_together "eth0 is $NIC" is_the_nic
for family in ipv4 ipv6; do
	use_family $family
	check_together "$family each operation" exchange "${RC_WORKLOADS[@]}" "${UD_WORKLOADS[@]}"
	check_together "$family deep queues and large messages" exchange -m 4096 deep large
done

use_family ipv4
[ -z "$QUEUES" ] || check_together "several of $QUEUES queues carry the traffic" spreads_over_queues
for strike in process_killed netdev_down link_deleted nic_driver_unloaded module_unloaded; do
	use_family ipv4
	check_together "teardown: $strike" teardown $strike
done

impair eth0
for family in ipv4 ipv6; do
	use_family $family
	check_together "$family under loss" lossy_exchange
done
meet
finish
