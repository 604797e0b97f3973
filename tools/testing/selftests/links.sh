#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: links.sh [PATTERN [all]]
#
# Interfaces that change under connected QPs, and several interfaces in one subnet. A bridge joins
# ns0's veth0 (rxe0) to ns1's bond0 (rxe1), second (rxe2) and plain, which has no device.
# "all" runs each test through each change in each IP version; CI has time only for a selection.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

build_network() {
	local namespace port
	modprobe bonding max_bonds=0
	for namespace in ns0 ns1 switch; do
		ip netns add $namespace
		inside $namespace sysctl -qw net.ipv6.conf.default.{accept_dad=0,keep_addr_on_down=1}
	done
	{
		echo link add bridge up type bridge mcast_snooping 0
		for port in ns0:veth0 ns1:{port0,port1,second,plain}; do
			echo "link add to-${port#*:} up master bridge type veth peer ${port#*:} netns ${port%:*}"
		done
	} | ip -n switch -batch -
	ip -n ns0 -batch - <<-END
	link set veth0 up
	address add 10.0.0.1/24 dev veth0
	address add fd00::1/64 dev veth0
	END
	ip -n ns1 -batch - <<-END
	link set lo up
	link add bond0 type bond mode active-backup miimon 20
	link set port0 master bond0
	link set port1 master bond0
	link set bond0 up
	address add 10.0.0.2/24 dev bond0
	address add fd00::2/64 dev bond0
	END
	inside ns0 rdma link add rxe0 type rxe netdev veth0
	inside ns1 rdma link add rxe1 type rxe netdev bond0
	# Connecting a QP allows a neighbour only a second to answer, which a new link can miss.
	wait_until inside ns0 ping -n -c 1 -w 1 10.0.0.2 >/dev/null
	wait_until inside ns0 ping -n -c 1 -w 1 fd00::2 >/dev/null
}

# choose FAMILY
choose() {
	use_path namespaces "$1"
	prefix=$server_address/24
	[ "$1" = ipv4 ] || prefix=$server_address/64
}

# Each of these prints a shell command that changes rxe1's interface.

failover() {
	local active
	active=$(ip -n ns1 -details link show bond0 | grep -o 'active_slave port.')
	echo "ip -n switch link set to-port$((1 - ${active: -1})) up;
		ip -n switch link set to-port${active: -1} down"
}

new_mac() {
	printf 'ip -n ns1 link set bond0 address 02:00:00:00:%02x:%02x' $((RANDOM % 256)) $((RANDOM % 256))
}

new_mac_while_down() {
	echo "ip -n ns1 link set bond0 down; $(new_mac); ip -n ns1 link set bond0 up"
}

added_again() {
	echo "ip -n ns1 address delete $prefix dev bond0; ip -n ns1 address add $prefix dev bond0"
}

# through FAMILY CHANGE TEST: the test's QPs hold their GID's index, so the address gets another.
through() {
	choose "$1"
	CHANGE="set -e; $($2)
		while [ \$(rxe-gid rxe1 $server_address) = $server_gid ]; do sleep 0.02; done"
	export CHANGE
	if [ "$3" = rdma_cm ]; then
		timeout "$TIME_LIMIT" "$PROGRAMS/connections" outlives_a_change \
			"$client_address" 0 "$server_address" 0
	else
		on_path links "$3"
	fi
}

# IPv6 would find a route from any source.
replaced_address() {
	choose ipv6
	trap 'ip -n ns1 address add fd00::2/64 dev bond0' EXIT
	CHANGE="set -e; ip -n ns1 address delete $prefix dev bond0
		ip -n ns1 address add fd00::9/64 dev bond0; rxe-gid rxe1 fd00::9" \
		on_path links address_is_gone
}

with_ndisc_notify() {
	# The same change without the setting has left ns0 with an old MAC address.
	ip -n ns0 -6 neighbour flush dev veth0
	wait_until inside ns0 ping -n -c 1 -w 1 fd00::2
	inside ns1 sysctl -qw net.ipv6.conf.bond0.ndisc_notify=1
	through ipv6 new_mac_while_down idle_qps
}

add_interfaces() {
	ip -n ns1 -batch - <<-END
	link set second up
	link set plain up
	address add 10.0.0.3/24 dev second
	address add fd00::3/64 dev second
	address add 10.0.0.4/24 dev plain
	END
	inside ns1 rdma link add rxe2 type rxe netdev second
}

# answered_by ADDRESS NETDEV: each interface answers ARP for all addresses, and this one was first.
answered_by() {
	ip -n ns0 neighbour replace "$1" dev veth0 lladdr \
		"$(ip -n ns1 -brief link show "$2" | awk '{ print $3 }')"
}

# reaches DEVICE ADDRESS: from rxe0, with plain verbs and with rdma_cm.
reaches() {
	local source=10.0.0.1
	[[ $2 == *.* ]] || source=fd00::1
	wait_until inside ns0 ping -n -c 1 -w 1 "$2"
	inside ns0 "$PROGRAMS/links" working_pair rxe0 "$(rxe-gid rxe0 "$source")" "$1" "$(rxe-gid "$1" "$2")"
	timeout "$TIME_LIMIT" "$PROGRAMS/connections" one_connection "$source" 0 "$2" 0
}

crossed_answers() {
	answered_by 10.0.0.2 second
	answered_by 10.0.0.3 bond0
	reaches rxe1 10.0.0.2
	reaches rxe2 10.0.0.3
}

within_the_host() {
	inside ns1 "$PROGRAMS/links" working_pair rxe1 "$(rxe-gid rxe1 "$1")" rxe2 "$(rxe-gid rxe2 "$2")"
}

# The RDMA core resolves the peer over the wire, and ARP ignores a sender of its own host.
ipv4_within_the_host() {
	inside ns1 sysctl -qw net.ipv4.conf.all.{arp_ignore,accept_local}=1
	within_the_host 10.0.0.2 10.0.0.3
}

answer_without_a_device() {
	local events=/sys/kernel/tracing/events/rxe_rs/rxe_rs_drop
	answered_by 10.0.0.3 plain
	echo 1 >"$events/enable"
	inside ns0 bash -c 'echo 0123456789abcdef >/dev/udp/10.0.0.3/4791'
	wait_until grep 'rxe2 .*another interface.*arp_ignore' /sys/kernel/tracing/trace
	echo 0 >"$events/enable"
	# The manual's cure.
	inside ns1 sysctl -qw net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2
	ip -n ns0 neighbour delete 10.0.0.3 dev veth0
	reaches rxe2 10.0.0.3
}

build_network
cases=(ipv4:failover:busy_qp ipv6:failover:rdma_cm ipv{4,6}:new_mac:idle_qps ipv4:added_again:rdma_cm)
[ "${2:-}" != all ] || cases=(ipv{4,6}:{failover,new_mac,added_again}:{idle_qps,busy_qp,rdma_cm})
for name in "${cases[@]}" ipv4:new_mac_while_down:idle_qps; do
	IFS=: read -r family change test <<<"$name"
	check "$family $change $test" through "$family" "$change" "$test"
done
check "a QP does not send from an address that is gone" replaced_address
add_interfaces
check "subnet: ipv4 with crossed ARP answers" crossed_answers
if [ "${2:-}" = all ]; then
	check "subnet: ipv6" reaches rxe2 fd00::3
	check "subnet: ipv6 within the host" within_the_host fd00::2 fd00::3
fi
check "subnet: an interface without a device answers ARP" answer_without_a_device
check "subnet: ipv4 within the host" ipv4_within_the_host
if [ "${2:-}" = all ]; then
	check "ipv6 new_mac_while_down with ndisc_notify" with_ndisc_notify
fi
finish
