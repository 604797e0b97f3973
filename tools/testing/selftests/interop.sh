#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Two guests with different drivers: vm --peer rdma_rxe.
# shellcheck source=tools/testing/selftests/peers.sh
. "$RXE_CHECKOUT/tools/testing/selftests/peers.sh"

OPERATIONS=(srq window_type_1 invalidate_at_server invalidate_at_client atomic_write)

operation() {
	timeout "$TIME_LIMIT" "$PROGRAMS/operations" "$1" rxe0 "$gid" ${server_ipv4:+"$server_ipv4"}
}

# rdma_rxe runs its ICRC over the headers of a FLUSH twice, so it agrees only with itself.
flush_is_refused() {
	local before
	[ "$RXE_DRIVER" != rxe_rs ] || before=$(counter rxe0 drop_bad_icrc)
	TIME_LIMIT=15 refused operation flush_range
	[ "$RXE_DRIVER" != rxe_rs ] || [ "$(counter rxe0 drop_bad_icrc)" -gt "$before" ]
}

# One capture sees both directions.
captured_exchange() {
	[ "$SELF" = 1 ] || command=("$SELFTESTS/check_capture.py" eth0 "${command[@]}")
	exchange "${EACH_OPERATION[@]}" ud
}

# rping_from CLIENT FAMILY
rping_from() {
	local options=(-V -C 10 -S 5000 -p $((7000 + meetings)) -a "$(address "$2" $((1 - $1)))")
	if [ "$SELF" = "$1" ]; then
		wait_until test -e "$RXE_SHARED/listening-$meetings"
		timeout "$TIME_LIMIT" rping -c "${options[@]}"
	else
		timeout "$TIME_LIMIT" rping -s "${options[@]}" &
		wait_until prints LISTEN rdma resource show cm_id
		touch "$RXE_SHARED/listening-$meetings"
		wait $!
	fi
}

# move_device FROM TO
move_device() {
	meet
	rdma link delete rxe0
	ip address flush dev "$1" scope global
	add_device "$2"
}

# Otherwise both interfaces answer for an IPv4 address, and the peer may send to the one without a device.
sysctl -qw net.ipv4.conf.all.arp_ignore=1
add_device eth0
ip link add upper link eth0 type macvlan

for family in ipv4 ipv6; do
	use_family $family
	for mtu in "${MTUS[@]}"; do
		check_together "$family mtu $mtu" \
			exchange -m "$mtu" -s "$mtu" "${RC_WORKLOADS[@]}" "${UD_WORKLOADS[@]}"
	done
	check_together "$family deep queues and large messages" exchange -m 4096 deep large
	check_together "$family rping to the peer" rping_from 0 $family
	check_together "$family rping from the peer" rping_from 1 $family
done

use_family ipv4
check_together "ipv4 uc" exchange uc_send uc_write
for name in "${OPERATIONS[@]}"; do
	check_together "ipv4 $name" operation "$name"
done
check_together "ipv4 flush has a wrong ICRC from rdma_rxe" flush_is_refused

rxe-no-offloads eth0
for family in ipv4 ipv6; do
	use_family $family
	check_together "$family capture" captured_exchange
done

# eth0 takes no fragments, so long packets went singly. A macvlan takes batches, which eth0 splits.
move_device eth0 upper
for family in ipv4 ipv6; do
	use_family $family
	check_together "$family capture of segmented batches" captured_exchange
done
move_device upper eth0

impair eth0
for family in ipv4 ipv6; do
	use_family $family
	check_together "$family under loss" lossy_exchange
done
meet
finish
