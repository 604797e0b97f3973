#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The device follows its netdev and its namespace. Each case starts from a new network.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

DEVICES=/sys/class/infiniband
COMMON_COUNTERS=(sent_pkts rcvd_pkts duplicate_request out_of_seq_request rcvd_rnr_err send_rnr_err
	rcvd_seq_err ack_deferred retry_exceeded_err retry_rnr_exceeded_err completer_retry_err
	send_err link_downed rdma_sends rdma_recvs sent_bytes rcvd_bytes)
OWN_COUNTERS=(drop_malformed drop_bad_opcode drop_bad_icrc drop_unknown_qp drop_qp_state
	drop_bad_pkey drop_bad_qkey drop_bad_source drop_no_receive drop_backlog rcvd_cnp
	np_ecn_marked_roce_packets np_cnp_sent rp_cnp_handled rp_cnp_ignored)

on_new_network() {
	ip -all netns delete
	wait_until no_devices
	rxe-pair up
	use_path namespaces ipv4
	"$1"
}

port_shows() {
	wait_until prints "$1" inside ns0 ibv_devinfo -d rxe0
}

watch_events() {
	: >/tmp/events
	start_inside ns0 stdbuf -oL ibv_asyncwatch -d rxe0 >>/tmp/events
	wait_until grep -q 'async event FD' /tmp/events
}

# Forgets the events seen so far.
expect_event() {
	wait_until grep -q "IBV_EVENT_$1" /tmp/events
	: >/tmp/events
}

has_socket() {
	prints ':4791' inside "$1" ss -Hlun
}

add_and_delete() {
	prints 'rxe0/1 state ACTIVE physical_state LINK_UP netdev veth0' inside ns0 rdma link show
	equal "$(cat "$DEVICES"/rxe0/parent)" veth0
	inside ns0 rdma link delete rxe0
	[ ! -e "$DEVICES"/rxe0 ]
	refused inside ns0 rdma link delete rxe0
	inside ns0 rdma link add rxe0 type rxe netdev veth0
	use_path namespaces ipv4
	traffic mixed
}

bad_adds_are_refused() {
	ip -n ns0 link add other type veth
	refused inside ns0 rdma link add second type rxe netdev veth0
	refused inside ns0 rdma link add rxe0 type rxe netdev other
	refused inside ns0 rdma link add second type rxe netdev missing
	equal "$(echo "$DEVICES"/*)" "$DEVICES/rxe0 $DEVICES/rxe1"
	traffic mixed
}

port_state_follows_netdev() {
	watch_events
	ip -n ns0 link set veth0 down
	port_shows PORT_DOWN
	expect_event PORT_ERR
	wait_until prints '^1$' counter rxe0 link_downed
	ip -n ns0 link set veth0 up
	port_shows PORT_ACTIVE
	expect_event PORT_ACTIVE
	wait_until inside ns0 ping -n -c 1 -w 1 10.0.0.2
	use_path namespaces ipv4
	traffic mixed
}

port_state_follows_carrier() {
	ip -n ns1 link set veth1 down
	port_shows PORT_DOWN
	ip -n ns1 link set veth1 up
	port_shows PORT_ACTIVE
}

mtu_follows_netdev() {
	local pair
	for pair in 1500:1024 2048:1024 2200:2048 4096:2048 4200:4096 700:512 400:256; do
		ip -n ns0 link set veth0 mtu "${pair%:*}"
		port_shows "active_mtu:[[:space:]]+${pair#*:} "
	done
}

has_no_gid() {
	! rxe-gid rxe0 "$1" 0
}

gids_follow_addresses() {
	local added
	watch_events
	for added in 10.0.0.9/24 fd00::9/64; do
		has_no_gid "${added%/*}"
		ip -n ns0 address add "$added" dev veth0
		client_gid=$(rxe-gid rxe0 "${added%/*}")
		expect_event GID_CHANGE
		[[ $added == *.* ]] || server_gid=$(rxe-gid rxe1 fd00::2)
		traffic mixed ud
		ip -n ns0 address delete "$added" dev veth0
		wait_until has_no_gid "${added%/*}"
	done
}

link_local_traffic() {
	ip -n ns0 address add fe80::1/64 dev veth0 nodad
	ip -n ns1 address add fe80::2/64 dev veth1 nodad
	client_gid=$(rxe-gid rxe0 fe80::1) server_gid=$(rxe-gid rxe1 fe80::2)
	traffic mixed ud
}

deleting_netdev_removes_device() {
	ip -n ns0 link delete veth0
	wait_until no_devices
}

socket_lasts_until_last_device() {
	ip -n ns0 link add other type veth
	inside ns0 rdma link add second type rxe netdev other
	inside ns0 rdma link delete second
	has_socket ns0
	traffic mixed
	inside ns0 rdma link delete rxe0
	wait_until refused has_socket ns0
	has_socket ns1
}

deleting_namespace_removes_its_devices() {
	ip netns add third
	ip -n third link add other up type veth
	inside third rdma link add doomed type rxe netdev other
	has_socket third
	ip netns delete third
	wait_until test ! -e "$DEVICES"/doomed
	traffic mixed
}

counters_are_listed() {
	local name names=("${COMMON_COUNTERS[@]}") listing
	[ "$RXE_DRIVER" != rxe_rs ] || names+=("${OWN_COUNTERS[@]}")
	listing=$(inside ns0 rdma statistic show link rxe0/1)
	for name in "${names[@]}"; do
		grep -w "$name 0" <<<"$listing"
		equal "$(counter rxe0 "$name")" 0
	done
}

# The workload is 12 SENDs each way, in 23 packets with 16,395 bytes of payload.
counters_count_traffic() {
	echo 0 | tee "$DEVICES"/rxe[01]/ports/1/hw_counters/lifespan
	traffic -m 1024 send
	equal "$(counter rxe0 rdma_sends)" 12
	equal "$(counter rxe1 rdma_recvs)" 12
	[ "$(counter rxe0 sent_pkts)" -gt 23 ]
	[ "$(counter rxe0 sent_bytes)" -gt 16395 ]
	[ "$(counter rxe1 rcvd_bytes)" -gt 16395 ]
	wait_until all_sent_was_received
}

all_sent_was_received() {
	[ "$(counter rxe0 sent_pkts)" = "$(counter rxe1 rcvd_pkts)" ]
}

# upper KIND SIDE: the netdev "upper" above that side's veth, with addresses in other subnets.
upper() {
	local ip=(ip -n "ns$2") host=$(($2 + 1))
	case $1 in
	bridge) "${ip[@]}" link add upper type bridge && "${ip[@]}" link set "veth$2" master upper ;;
	vlan) "${ip[@]}" link add upper link "veth$2" type vlan id 7 ;;
	macvlan) "${ip[@]}" link add upper link "veth$2" type macvlan ;;
	ipvlan) "${ip[@]}" link add upper link "veth$2" type ipvlan mode l2 ;;
	esac
	"${ip[@]}" -batch - <<-END
	link set upper up
	address add 10.7.0.$host/24 dev upper
	address add fd07::$host/64 dev upper nodad
	END
}

# Multicast and unicast between the GIDs of netdevs above those of the devices.
traffic_over_upper_netdevs() {
	local kind prefix
	for kind in vlan macvlan ipvlan bridge; do
		upper "$kind" 0
		upper "$kind" 1
		for prefix in 10.7.0. fd07::; do
			wait_until inside ns0 ping -n -c 1 -w 1 "${prefix}2"
			client_gid=$(rxe-gid rxe0 "${prefix}1") server_gid=$(rxe-gid rxe1 "${prefix}2")
			on_path multicast each_member_gets_one_copy
		done
		server_ipv4=10.7.0.2 traffic send
		ip -n ns0 link delete upper
		ip -n ns1 link delete upper
		wait_until has_no_gid fd07::1
		wait_until refused rxe-gid rxe1 fd07::2 0
	done
}

# The lower netdev answers ARP for a macvlan's address too, and may be the first to do so. Then a
# second device is added on the macvlan, and takes over what arrives there.
upper_addresses_find_their_device() {
	upper macvlan 0
	upper macvlan 1
	ip -n ns0 neighbour replace 10.7.0.2 dev upper lladdr \
		"$(ip -n ns1 -brief link show veth1 | awk '{ print $3 }')"
	client_gid=$(rxe-gid rxe0 10.7.0.1) server_gid=$(rxe-gid rxe1 10.7.0.2)
	traffic send
	client_gid=$(rxe-gid rxe0 fd07::1)
	inside ns1 rdma link add own type rxe netdev upper
	wait_until inside ns0 ping -n -c 1 -w 1 fd07::2
	start_inside ns1 "$PROGRAMS/traffic" -d own -g "$(rxe-gid own fd07::2)" send
	inside ns0 "$PROGRAMS/traffic" -d rxe0 -g "$client_gid" -c 10.0.0.2 send
	wait $!
}

# has_joined NETDEV: of ns1.
has_joined() {
	prints 'inet +239\.1\.2\.4' ip -n ns1 maddress show dev "$1"
}

groups_follow_upper_netdevs() {
	start_inside ns1 "$PROGRAMS/multicast" stay_attached rxe1 "$server_gid" rxe1 "$server_gid"
	wait_until has_joined veth1
	upper vlan 1
	has_joined upper
	ip -n ns1 link set upper netns ns0 up
	prints_no 239.1.2.4 ip -n ns0 maddress show dev upper
	ip -n ns0 link delete upper
	upper bridge 1
	has_joined upper
	ip -n ns1 link set veth1 nomaster
	refused has_joined upper
	stop_jobs
	wait_until refused has_joined veth1
}

# Such an address could neither send nor receive. A device on the macvlan itself serves it.
other_namespaces_get_no_gids() {
	ip netns add container
	ip -n ns0 link add upper link veth0 netns container up type macvlan
	ip -n container address add 10.0.0.9/24 dev upper
	# The core adds GIDs in order, so this one shows that it has seen the first.
	ip -n ns0 address add 10.1.0.1/24 dev veth0
	rxe-gid rxe0 10.1.0.1
	has_no_gid 10.0.0.9
	inside container rdma link add own type rxe netdev upper
	inside container ping -n -c 1 -w 30 10.0.0.2
	start_inside ns1 "$PROGRAMS/traffic" -d rxe1 -g "$server_gid" send
	inside container "$PROGRAMS/traffic" -d own -g "$(rxe-gid own 10.0.0.9)" -c 10.0.0.2 send
	wait $!
}

for name in add_and_delete bad_adds_are_refused port_state_follows_netdev \
	port_state_follows_carrier mtu_follows_netdev gids_follow_addresses link_local_traffic \
	deleting_netdev_removes_device socket_lasts_until_last_device \
	deleting_namespace_removes_its_devices counters_are_listed counters_count_traffic \
	traffic_over_upper_netdevs groups_follow_upper_netdevs other_namespaces_get_no_gids \
	upper_addresses_find_their_device; do
	check $name on_new_network $name
done
finish
