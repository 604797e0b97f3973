#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# How QPs' packets pass through the host's network stack: its queues, its CPUs and its policies.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

# behind RATE BURST QDISC TEST...: the interfaces are slower than the CPU.
behind() {
	local rate=$1 burst=$2 qdisc=$3 name
	trap 'tc -n ns0 qdisc delete dev veth0 root; tc -n ns1 qdisc delete dev veth1 root' EXIT
	for side in 0 1; do
		tc -n "ns$side" -batch - <<-END
		qdisc add dev veth$side root handle 1: tbf rate $rate burst $burst limit 100m
		qdisc add dev veth$side parent 1:1 $qdisc
		END
	done
	for name in "${@:4}"; do
		on_path network "$name"
	done
}

# unbatched TEST: each packet arrives in an skb of its own, as from a NIC.
unbatched() {
	trap 'ip -n ns0 link set veth0 gso_max_segs 65535' EXIT
	ip -n ns0 link set veth0 gso_max_segs 1
	on_path network "$1"
}

# beside_a_hog TEST: the last CPU, which receives, has little time for softirqs.
beside_a_hog() {
	hog $(($(nproc) - 1)) -10
	on_path network "$1"
}

added_under_a_filter() {
	on_path network link_is_added_under_a_filter
	use_path namespaces ipv4
	traffic send ud
	start_inside ns1 rping -s -V -C 1 -a "$server_ipv4"
	wait_until listening_on_cm
	inside ns0 rping -c -V -C 1 -a "$server_ipv4"
	wait $!
}

# Replaces the network. Each CPU has a slow transmit queue of its own, and one CPU receives.
with_xps() {
	local side queue cpus=$(($(nproc) > 1 ? 2 : 1))
	rxe-pair down
	wait_until no_devices
	ip netns add ns0
	ip netns add ns1
	ip link add veth0 netns ns0 numtxqueues 2 numrxqueues 2 type veth \
		peer veth1 netns ns1 numtxqueues 2 numrxqueues 2
	for side in 0 1; do
		inside "ns$side" ethtool --set-channels "veth$side" tx 2 rx 2
		ip -n "ns$side" address add "$(address ipv4 "$side")/24" dev "veth$side"
		ip -n "ns$side" link set "veth$side" up
		inside "ns$side" rdma link add "rxe$side" type rxe netdev "veth$side"
	done
	tc -n ns0 qdisc add dev veth0 root handle 1: mq
	for queue in 0 1; do
		tc -n ns0 qdisc add dev veth0 parent 1:$((queue + 1)) tbf rate 100mbit burst 3000 limit 50m
		ip netns exec ns0 tee "/sys/class/net/veth0/queues/tx-$queue/xps_cpus" <<<$((queue ? cpus : 1))
		ip netns exec ns1 tee "/sys/class/net/veth1/queues/rx-$queue/rps_cpus" <<<"$cpus"
	done
	wait_until inside ns0 ping -n -c 1 -w 1 "$(address ipv4 1)"
	use_path namespaces ipv4
	on_path network rc_messages
	on_path network posts_from_changing_cpus
}

mountpoint -q /sys/fs/cgroup || mount -t cgroup2 none /sys/fs/cgroup
rxe-pair up
for path in one_device namespaces; do
	use_path $path ipv4
	check "$path flood_of_long_uc_messages" beside_a_hog flood_of_long_uc_messages
done
for name in posts_from_changing_cpus silent_neighbour_delays_no_other cgroup_marks_the_socket \
	filter_of_the_creators_cgroup_applies service_level_is_the_priority; do
	check $name on_path network $name
done
check flood_of_multicast_datagrams unbatched flood_of_multicast_datagrams
check own_queue_spends_no_retry behind 1mbit 10000 "pfifo limit 10000" own_queue_spends_no_retry
check "slow link with fq_codel" behind 50mbit 70000 fq_codel uc_messages ud_messages \
	posts_from_changing_cpus
check "slow link with a short queue" \
	behind 50mbit 10000 "pfifo limit 100" uc_messages ud_messages short_ud_messages
check both_halves_share_a_slow_link \
	behind 50mbit 70000 "pfifo limit 10000" both_halves_share_a_slow_link
use_path namespaces ipv6
for name in service_level_is_the_priority routing_rule_of_the_creators_user_applies; do
	check "ipv6 $name" on_path network $name
done
check "the cgroup of whoever added the link does not apply" added_under_a_filter
check "XPS keeps a QP's packets in order" with_xps
finish
