# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Helpers of the suites that run in two guests: vm --peer. Both run every case, and send at once.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

SELF=$RXE_GUEST
PEER=$((1 - RXE_GUEST))
meetings=0

# Waits for the other guest to get to the same point.
meet() {
	meetings=$((meetings + 1))
	touch "$RXE_SHARED/$meetings-$SELF"
	PATIENCE=$TIME_LIMIT wait_until test -e "$RXE_SHARED/$meetings-$PEER"
}

# A case counts its own meetings in a subshell, so it gets a range of numbers for them.
check_together() {
	meet
	check "$@"
	meetings=$((meetings + 9))
}

use_family() {
	gid=$(rxe-gid rxe0 "$(address "$1" "$SELF")") server_ipv4=''
	[ "$SELF" = 1 ] || server_ipv4=$(address ipv4 1)
	command=("$PROGRAMS/traffic" -d rxe0 -g "$gid" ${server_ipv4:+-c "$server_ipv4"})
}

exchange() {
	timeout "$TIME_LIMIT" "${command[@]}" "$@"
}

# One operation at a time: under loss, rdma_rxe fails a mix of them even against itself.
# Nor can it answer an empty READ a second time.
lossy_exchange() {
	local lost
	lost=$(packets_lost "")
	exchange -t 15 "${EACH_OPERATION[@]/read/read_nonempty}"
	[ "$(packets_lost "")" -gt "$lost" ]
}

add_device() {
	ip address add "$(address ipv4 "$SELF")/24" dev "$1"
	ip address add "$(address ipv6 "$SELF")/64" dev "$1" nodad
	ip link set "$1" mtu 9000 up
	rdma link add rxe0 type rxe netdev "$1"
	meet
	# The peer may have spoken from its old interface after this end had moved.
	ip neighbour flush dev "$1"
	for family in ipv4 ipv6; do
		wait_until ping -n -c 1 -w 1 "$(address $family $PEER)" >/dev/null
	done
}
