#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: robustness.sh [PATTERN [SIZE=VALUE]...]
#
# The promises of Documentation/security.rst. The tests are in programs/robustness.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

export SEED=1 TEARDOWN_ROUNDS=12 NETWORK_ROUNDS=1 FLOOD_PACKETS=2000 SOAK_SECONDS=2 EXHAUST=''
if [ $# -gt 1 ]; then
	export "${@:2}"
	TIME_LIMIT=0 # That of vm is left.
	KTAP_VERBOSE=yes
fi

run() {
	on_path robustness "$1"
}

set_up() {
	rxe-pair up
	use_path namespaces ipv4
}

quietly() {
	dmesg --clear
	"$@"
	dmesg | tail
	[ "$(dmesg | wc -l)" -lt 10 ]
}

beside_a_twin() {
	ip netns add twin
	ip -n twin -batch - <<-END
	link set lo up
	link add near up type veth peer far
	link set far up
	address add $server_address/24 dev near
	END
	inside twin rdma link add twin type rxe netdev near
	rxe-gid twin "$server_address"
	"$@"
	ip netns delete twin
}

gone() {
	[ ! -e "/sys/class/infiniband/$1" ]
}

# The disruptions. Each takes the side to strike, and has a way back to a working network.

netdev_down() {
	ip -n "ns$1" link set "veth$1" down
}

after_netdev_down() {
	ip -n "ns$1" link set "veth$1" up
	wait_until inside ns0 ping -n -c 1 -i 0.05 -w 1 "$server_address" >/dev/null
	use_path namespaces ipv4
}

link_deleted() {
	rdma link delete "rxe$1"
}

after_link_deleted() {
	inside "ns$1" rdma link add "rxe$1" type rxe netdev "veth$1"
	use_path namespaces ipv4
}

netdev_deleted() {
	ip -n "ns$1" link delete "veth$1"
	wait_until gone rxe0
	wait_until gone rxe1
}

after_netdev_deleted() {
	ip -all netns delete
	set_up
}

namespace_deleted() {
	ip netns delete "ns$1"
	wait_until gone rxe0
	wait_until gone rxe1
}

after_namespace_deleted() {
	after_netdev_deleted
}

module_unloaded() {
	rxe-driver unload
}

after_module_unloaded() {
	rxe-driver load
	inside ns0 rdma link add rxe0 type rxe netdev veth0
	after_link_deleted 1
}

# The program stays outside the namespaces, or it would keep them alive. It speaks once it has
# checked data on each transport, which also shows that the previous round has done no harm.
under_traffic() {
	local round status
	use_path namespaces ipv4
	for ((round = SEED; round < SEED + NETWORK_ROUNDS; round++)); do
		SEED=$round "$PROGRAMS/robustness" traffic_until_killed rxe0 "$client_gid" rxe1 \
			"$server_gid" >/tmp/running &
		read -r </tmp/running
		"$1" $((round % 2))
		kill -KILL $!
		status=0
		wait $! 2>/dev/null || status=$?
		equal "$status" $((128 + 9))
		"after_$1" $((round % 2))
	done
}

lossy_soak() {
	use_path namespaces ipv4
	impair_pair
	losing run soak
}

mkfifo /tmp/running
mount -t cgroup2 cgroup2 /sys/fs/cgroup
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
# Removing a netdev or a device waits for many grace periods.
echo 1 >/sys/kernel/rcu_expedited
set_up

for name in each_access_needs_its_own_right ranges_that_leave_the_region_are_denied \
	only_the_exact_key_of_the_own_pd_works rings_and_responses_hold_nothing_foreign \
	packets_hold_nothing_foreign; do
	check "isolation: $name" run $name
done
check "isolation: namespaces" beside_a_twin run another_namespace_cannot_reach_the_qp
for name in reported_limits_are_the_documented_ones one_past_a_limit_is_refused \
	memory_is_charged_to_the_cgroup full_cgroup_gives_enomem \
	${EXHAUST:+objects_run_out_at_their_limit}; do
	check "limits: $name" run "$name"
done
check "packets: each opcode at each truncated length" run each_opcode_at_each_truncated_length
for family in ipv4 ipv6; do
	use_path namespaces $family
	check "packets: flood $family" quietly run flood_leaves_a_bystander_intact
done
use_path namespaces ipv4
for name in qp_destroyed qp_reset process_killed; do
	check "teardown: $name" run ${name}_under_traffic
done
for name in netdev_down link_deleted netdev_deleted namespace_deleted module_unloaded; do
	check "teardown: $name" under_traffic $name
done
check soak lossy_soak
finish
