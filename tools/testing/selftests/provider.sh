#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Our provider: how libibverbs comes to choose it, and what it does on each driver.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

CONFIGURATION=/etc/libibverbs.d
LIBRARIES=/usr/lib/x86_64-linux-gnu

# driven_by rxe_rs|rxe
driven_by() {
	prints "/lib$1-rdmav[0-9]+\.so$" on_path provider identify
}

# A tmpfs lists its files by age, so this tries the stock provider's file at each end.
chosen_in_any_order() {
	local order file
	for order in "rxe siw" "siw rxe" "siw"; do
		mount -t tmpfs tmpfs "$CONFIGURATION"
		trap 'umount "$CONFIGURATION"' EXIT
		for file in $order; do
			echo "driver $file" >"$CONFIGURATION/$file.driver"
		done
		rxe-provider own
		driven_by rxe_rs
		trap - EXIT
		umount "$CONFIGURATION"
	done
}

removal_restores_the_system() {
	rxe-provider own
	rxe-provider own
	equal "$(cat "$CONFIGURATION"/* | grep -c rxe_rs)" 1
	rxe-provider stock
	equal "$(cat "$CONFIGURATION"/rxe.driver)" "driver rxe"
	refused compgen -G "$LIBRARIES/libibverbs/librxe_rs*"
	refused compgen -G "$LIBRARIES/librxedv*"
	driven_by rxe
}

environment_selects_stock() {
	RDMAV_DRIVERS=rxe driven_by rxe
}

# A release is known by the name of the library's file.
other_release() {
	mkdir /tmp/other
	cp "$LIBRARIES"/libibverbs.so.1 /tmp/other/libibverbs.so.1.14.1.0
	ln -s libibverbs.so.1.14.1.0 /tmp/other/libibverbs.so.1
	LD_LIBRARY_PATH=/tmp/other driven_by rxe 2>/tmp/message
	grep -E 'rxe_rs: .* built for rdma-core [0-9.]+, not for /tmp/other/' /tmp/message
}

# As if it had been built for an interface version that this libibverbs does not have.
other_interface() {
	sed -i -E 's/IBVERBS_PRIVATE_[0-9]{2}/IBVERBS_PRIVATE_00/g' "$LIBRARIES"/librxedv.so.1
	driven_by rxe 2>/tmp/message
	grep "couldn't load driver 'librxe_rs" /tmp/message
}

traffic_with_both_interfaces() {
	traffic "${EACH_OPERATION[@]}" inline "${UD_WORKLOADS[@]}"
	traffic -x "${EACH_OPERATION[@]}" inline "${UD_WORKLOADS[@]}"
}

# Tests named after a driver are for that driver only.
test_on() {
	local name names
	names=$("$PROGRAMS/provider" | grep -vE "^(identify|$2_)")
	check "$1 is driven by our provider" driven_by rxe_rs
	check "$1 checked traffic" traffic_with_both_interfaces
	for name in $names; do
		check "$1 ${name#"$1"_}" on_path provider "$name"
	done
}

rxe-pair up
use_path namespaces ipv4
for name in chosen_in_any_order removal_restores_the_system environment_selects_stock \
	other_release other_interface; do
	rxe-provider own
	check $name $name
done
rxe-provider own
test_on rxe_rs rdma_rxe

rxe-pair down
rxe-driver unload
rxe-driver load rdma_rxe
rxe-pair up
use_path namespaces ipv4
test_on rdma_rxe rxe_rs
finish
