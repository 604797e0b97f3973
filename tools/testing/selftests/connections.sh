#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Connection management. Most of the tests are in programs/connections.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

REQUEST=0x10 REPLY=0x13 READY_TO_USE=0x14

# connections TEST FAMILY
connections() {
	timeout "$TIME_LIMIT" "$PROGRAMS/connections" "$1" "$(address "$2" 0)" 0 "$(address "$2" 1)" 0
}

remove_filters() {
	tc -n ns0 filter delete dev veth0 ingress
	tc -n ns1 filter delete dev veth1 ingress
}

# lose_every_other SIDE ATTRIBUTE: of the CM messages that arrive there, starting with the first.
lose_every_other() {
	local protocol
	for protocol in ip:20 ipv6:40; do
		tc -n "ns$1" filter add dev "veth$1" ingress protocol "${protocol%:*}" u32 \
			match u32 1 0xffffff at $((${protocol#*:} + 12)) \
			match u16 "$2" 0xffff at $((${protocol#*:} + 44)) \
			action gact drop random determ pass 2
	done
}

filters_that_dropped() {
	tc -n "ns$1" -s filter show dev "veth$1" ingress | grep -c 'dropped [1-9]'
}

# Both families at once, because each loss takes the CM four seconds to notice.
connect_under_loss() {
	lose_every_other 1 "$REQUEST"
	lose_every_other 0 "$REPLY"
	lose_every_other 1 "$READY_TO_USE"
	connections one_connection ipv4 &
	connections one_connection ipv6
	wait $!
	equal "$(filters_that_dropped 0) $(filters_that_dropped 1)" "2 4"
}

bad_version() {
	local port=700${1#ipv}
	start_inside ns1 rping -s -a "$(address "$1" 1)" -p "$port"
	wait_until prints "LISTEN.*:$port" inside ns1 rdma resource show cm_id
	"$SELFTESTS/cm_request.py" "$1" "$port"
}

rxe-pair up
ip -n ns1 address add 10.0.0.3/24 dev veth1
ip -n ns1 address add fd00::3/64 dev veth1 nodad
for second in 10.0.0.3 fd00::3; do
	rxe-gid rxe1 $second >/dev/null
done
tc -n ns0 qdisc add dev veth0 ingress
tc -n ns1 qdisc add dev veth1 ingress

names=$("$PROGRAMS/connections" | grep -vx outlives_a_change)
for family in ipv4 ipv6; do
	for name in $names; do
		check "$family $name" connections "$name" $family
		[[ $name != silent_* ]] || remove_filters
	done
done
check "ipv4 and ipv6 under loss" connect_under_loss
remove_filters

rdma link delete rxe0
for family in ipv4 ipv6; do
	check "$family bad version" bad_version $family
done
finish
