#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: faults.sh [PATTERN [INCAST_SECONDS]]
#
# Situations in which users have seen rdma_rxe fail, as far as no other suite has them.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

# Longer than it takes the kernel to report a soft lockup.
export INCAST_SECONDS=${2:-25}
TIME_LIMIT=$((300 * RXE_SLOWDOWN + INCAST_SECONDS))

on_busy_cpus() {
	hog 0
	hog 1
	"$@"
}

with_delay() {
	tc -n ns0 qdisc add dev veth0 root netem delay 50ms
	"$@"
	tc -n ns0 qdisc delete dev veth0 root
}

under_loss() {
	impair_pair
	losing_both_ways "$@"
}

# stack KIND SIDE: makes the netdev "upper" above the side's veth, and the side's device.
stack() {
	local ip=(ip -n "ns$2") lower=veth$2 netdev=upper
	case $1 in
	vlan) "${ip[@]}" link add upper link "$lower" type vlan id 7 && netdev=$lower ;;
	macvlan) "${ip[@]}" link add upper link "$lower" type macvlan ;;
	bridge) "${ip[@]}" link add upper type bridge ;;
	bond) "${ip[@]}" link add upper type bond mode active-backup ;;
	esac
	[[ $1 == *vlan ]] || "${ip[@]}" link set "$lower" master upper
	# Else the veth below a macvlan answers ARP too, and draws traffic to a netdev with no device.
	inside "ns$2" sysctl -qw net.ipv4.conf.all.arp_ignore=1
	"${ip[@]}" -batch - <<-END
	link set $lower up
	link set upper up
	address add $(address ipv4 "$2")/24 dev upper
	address add $(address ipv6 "$2")/64 dev upper nodad
	END
	inside "ns$2" rdma link add "rxe$2" type rxe netdev "$netdev"
}

stacked_netdevs() {
	local family
	ip -all netns delete
	wait_until no_devices
	ip netns add ns0
	ip netns add ns1
	ip link add veth0 netns ns0 type veth peer veth1 netns ns1
	stack "$1" 0
	stack "$1" 1
	for family in ipv4 ipv6; do
		wait_until inside ns0 ping -n -c 1 -w 1 "$(address "$family" 1)"
		use_path namespaces "$family"
		traffic mixed ud
	done
	start_inside ns1 rping -s -V -C 3 -a "$server_ipv4"
	wait_until listening_on_cm
	inside ns0 rping -c -V -C 3 -a "$server_ipv4"
	wait $!
}

rxe-pair up
use_path namespaces ipv4
for name in rnr_storm_is_paced many_reads_are_not_repeated message_of_2_gib \
	unprivileged_user_within_memlock; do
	check $name on_path faults $name
done
check "long READ on a slow path" with_delay on_path faults long_read_is_not_repeated
check "deep queue on busy CPUs" on_busy_cpus on_path faults deep_queue_of_large_transfers
check "incast under loss" under_loss on_path faults incast
for kind in vlan bridge bond macvlan; do
	check "traffic over a $kind" stacked_netdevs $kind
done
finish
