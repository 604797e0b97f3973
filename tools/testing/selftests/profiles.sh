#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: profiles.sh [PATTERN [all]]
#
# rxectl's NIC profiles. The tests in programs/profiles hold each to the tables of the manual. Cases of
# other suites then run under each NIC's profile: a few, or with "all" every one that the NIC could run.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

# Prints "ROW=VALUE" for a column of the manual's tables of limits and features.
documented() {
	echo
	awk -F '  +' -v name="$1" '
		/^(Limit|Feature)  / { for (i = 2; i <= NF; i++) if ($i == name) column = i; next }
		!NF { column = 0 }
		column && !/^=/ { print $1 "=" ($column == "–" ? $2 : $column) }
	' "$RXE_CHECKOUT/Documentation/profiles.rst"
}

# under PROFILE COMMAND [ARG...]
under() {
	inside ns0 rxectl run --profile "$1" -- "${@:2}"
}

# holds PROFILE TEST: the test expects what $PROFILE says.
holds() {
	under "$1" "$PROGRAMS/profiles" "$2" rxe0 "$client_gid" rxe1 "$server_gid"
}

others_are_unaffected() {
	local name
	PROFILE=$(documented rxe_rs)
	start_inside ns0 rxectl run --profile minimal -- \
		stdbuf -oL ibv_rc_pingpong -d rxe0 -g "$client_gid" >/tmp/waiting
	wait_until grep -qs 'local address' /tmp/waiting
	for name in {limits,features}_are_reported basic_objects_of_features read_depths; do
		on_path profiles "$name"
	done
}

with_the_stock_provider() {
	local name status=0
	PROFILE=$(documented e810)
	rxe-provider stock
	for name in limits_are_reported qp_sizes basic_objects_of_features; do
		holds e810 "$name" || status=1
	done
	rxe-provider "$RXE_PROVIDER"
	return "$status"
}

# lacking PROFILE MESSAGE COMMAND [ARG...]: it fails with the message.
lacking() {
	refused under "$1" "${@:3}" >/tmp/report 2>&1
	cat /tmp/report
	grep -Eq "$2" /tmp/report
}

# passes PROFILE SUITE PATTERN: those cases pass. The suite makes its own network.
passes() {
	local status=0
	rxectl run --profile "$1" -- "$SELFTESTS/$2.sh" "$3" || status=$?
	rxe-pair down
	return "$status"
}

export PROFILE
rxe-pair up
use_path namespaces ipv4
names=$("$PROGRAMS/profiles")
for profile in connectx e810 broadcom minimal; do
	PROFILE=$(documented $profile)
	for name in $names; do
		# The NICs allow more of these than a test has time for.
		[[ $name != @(count_*|cq_size) || $profile == minimal ]] || continue
		[[ $name != queue_bytes || $profile == e810 ]] || continue
		check "$profile $name" holds "$profile" "$name"
	done
done
check "other processes are unaffected" others_are_unaffected
check "with the stock provider" with_the_stock_provider

example=(-d rxe0 -g "$client_gid")
check "e810 refuses ibv_srq_pingpong" lacking e810 "Couldn't create SRQ" ibv_srq_pingpong "${example[@]}"
check "broadcom refuses ibv_uc_pingpong" lacking broadcom "Couldn't create QP" ibv_uc_pingpong "${example[@]}"
rxe-pair down

if [ "${2:-}" = all ]; then
	tools='^namespaces ipv4 (ibv_|rping|ucmatose|udaddy|ib_read_bw|ib_@_[a-z]+$)'
	check "connectx runs tools" passes connectx tools "${tools/@/[a-z]+}"
	check "connectx runs applications" passes connectx applications ''
	check "connectx runs SRQ and XRC" passes connectx xrc_tools 'srq_pingpong|write_bw|eager'
	check "e810 runs tools" passes e810 tools "${tools/@/(send|write|read)}"
	# UCX's RC needs an SRQ, and the checked multicast 200 bytes of inline data.
	check "e810 runs applications" passes e810 applications '!rc_verbs|uc_pingpong|checked data'
	check "broadcom runs tools" passes broadcom tools "${tools/@/[a-z]+}"
	check "broadcom runs applications" passes broadcom applications '!uc_pingpong|mckey|multicast'
	check "broadcom runs SRQ" passes broadcom xrc_tools '^ibv_srq_pingpong$'
else
	check "connectx runs perftest" passes connectx tools '^namespaces ipv4 ib_read_bw with'
	check "e810 runs libfabric" passes e810 applications 'fi_pingpong msg'
	check "broadcom runs UCX" passes broadcom applications 'rc_verbs am_lat'
fi
finish
