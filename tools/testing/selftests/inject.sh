#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The faults that rxectl injects. Each test in programs/inject names its own rules.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

# A case must leave no rule to the next.
cleanly() {
	trap 'stop_jobs; rxectl inject clear' EXIT
	"$@"
}

seeds() {
	local first
	first=$(SEED=7 on_path inject trigger_by_chance)
	equal "$(SEED=7 on_path inject trigger_by_chance)" "$first"
	[ "$(SEED=8 on_path inject trigger_by_chance)" != "$first" ]
}

# injected TEST: a rule that never fires would leave its test with nothing to show.
injected() {
	local output
	if ! output=$(on_path inject "$1" 2>&1) || [[ $output == *'never fired'* ]]; then
		rxectl inject clear
		fail "$output"
	fi
}

# fired PATTERN: the machine has such a rule, and it has fired.
fired() {
	rxectl inject list | tee /dev/stderr | grep -E "$1" | grep -Eq 'fired [1-9]'
}

checked_traffic() {
	local action run=(rxectl run)
	for action in drop drop-incoming delay=2ms duplicate reorder corrupt mark-ce nak=rnr nak=sequence \
		delay-completion=2ms; do
		run+=(--inject "$action p=0.02")
	done
	run+=(-- "$PROGRAMS/traffic" -t 15)
	start_inside "ns$server" "${run[@]}" -d "rxe$server" -g "$server_gid" mixed
	inside ns0 "${run[@]}" -d rxe0 -g "$client_gid" -c "$server_ipv4" mixed
	wait $!
}

others_are_unaffected() {
	rxectl run --inject drop --inject fail=EIO -- sh -c ': >/tmp/started; exec sleep 1000' &
	wait_until test -e /tmp/started
	traffic write
}

has_received() {
	(($(counter rxe1 rcvd_pkts) > $1))
}

running_program() {
	local options=(-e -n 100000000) client
	start_inside ns1 ibv_rc_pingpong -d rxe1 -g "$server_gid" "${options[@]}"
	wait_until listening_on_tcp
	start_inside ns0 ibv_rc_pingpong -d rxe0 -g "$client_gid" "${options[@]}" "$server_ipv4" 2>/tmp/report
	client=$!
	wait_until has_received $(($(counter rxe1 rcvd_pkts) + 100))
	rxectl inject add 'status=retry_exc_err dev=rxe0 opcode=send nth=5'
	refused wait "$client"
	grep 'transport retry counter exceeded' /tmp/report
	fired retry_exc_err
}

# QP1 fails to post the first client's request, and loses the second's, which the kernel sends again.
# It also fails to replace a receive.
connection_manager() {
	rxectl inject add {'fail=ENOMEM verb=post_'{send,recv},drop}' dev=rxe0 qp=1 nth=1'
	# rping does not exit after this error.
	start_inside ns0 rping -c -C 1 -a "$server_address" 2>/tmp/refusal
	wait_until grep -qs 'rdma_connect: Cannot allocate memory' /tmp/refusal
	start_inside ns1 rping -s -C 1 -a "$server_address"
	wait_until listening_on_cm
	inside ns0 rping -c -C 1 -a "$server_address"
	wait $!
	fired post_send
	fired post_recv
	fired drop
}

# kernel_test TEST
kernel_test() {
	local module=$PROGRAMS/kernel_verbs/kernel_verbs.ko
	[ "$RXE_KERNEL" = stock ] || module=$PROGRAMS/debug/kernel_verbs.ko
	insmod "$module" test="$1" kind=rc devices=rxe0,rxe1 gids="$client_gid,$server_gid" &&
		rmmod kernel_verbs
}

# kernel_survives RULE TEST...
kernel_survives() {
	local name
	rxectl inject add "$1"
	for name in "${@:2}"; do
		kernel_test "$name"
	done
	fired .
}

# kernel_fails RULE
kernel_fails() {
	rxectl inject add "$1 nth=1"
	refused kernel_test send
	fired .
	kernel_test send
}

# while_held COMMAND [ARG...]: runs it while a session holds packets and completions.
while_held() {
	rm -f /tmp/waiting
	start_inside ns0 "$PROGRAMS/inject" waiting_with_held_work rxe0 "$client_gid" rxe1 "$server_gid" \
		>/tmp/waiting
	wait_until grep -qs waiting /tmp/waiting
	"$@"
}

# Takes the session away from the command.
kill_rxectl() {
	local tool command
	tool=$(pgrep -P $!) command=$(pgrep -P "$tool")
	kill -KILL "$tool"
	wait $! || true
	kill "$command" 2>/dev/null || true
	wait_until prints_no 'type (RC|UD)' inside ns0 rdma resource show qp
	traffic write
}

unload() {
	rxectl inject add "port-down dev=rxe0"
	rxectl inject add "delay=60s"
	rxe-pair down
	no_devices
	rxe-driver unload
}

rxe-pair up
names=$("$PROGRAMS/inject" | grep -vx 'waiting_with_held_work\|trigger_by_chance\|event_of_the_gid_table')
use_path one_device ipv6
for name in $names; do
	[[ $name == @(wire_*|nak_rnr|nak_remote_access|port_down_until_cleared) ]] || continue
	check "one_device $name" injected "$name"
done
check "one_device checked traffic" checked_traffic
use_path namespaces ipv4
for name in $names; do
	check "$name" injected "$name"
done
check "checked traffic" checked_traffic
check "the seed decides" seeds
check "other processes are unaffected" others_are_unaffected
check "a program that is running" cleanly running_program
check "QP1 of rdma_cm" cleanly connection_manager
check "a kernel caller survives loss" cleanly kernel_survives 'drop opcode=send nth=1' send
check "a kernel caller survives late completions" cleanly \
	kernel_survives delay-completion=10ms interrupts_off drain
for rule in {status=rem_op_err,event=qp-fatal}' opcode=send' 'fail=ENOMEM verb=create_qp'; do
	check "a kernel caller meets $rule" cleanly kernel_fails "$rule"
done
check "killing rxectl with work held" while_held kill_rxectl
check event_of_the_gid_table injected event_of_the_gid_table
use_path namespaces ipv4
check "traffic after new GIDs" traffic write
check "deleting the devices and unloading with work held" while_held unload
finish
