#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: strict.sh [PATTERN [all]]
#
# rxectl run --strict: a wrong program and its twin for each rule, the strict device, and real
# programs. The tests are in programs/strict. With "all", the stock provider gets each rule that
# it can, and the real programs run at the breadth of their own suites.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

BREADTH=${2:-}
MISUSE=66
# The twins whose misuse the stock provider keeps from the driver.
OF_THE_PROVIDER='^(misaligned|wrong_state|wrong_opcode|too_many_sges|inline_too_long|unacked_)|__(batch|srq)$'
STOCK_SAMPLE='^(buffer_changed|never_signaled|recv_queue_overflow|overlapping_receives)$'

# strictly STATUS TEST [OPTION]...: leaves the output in $output. It avoids forks, which are slow.
strictly() {
	local status=0
	timeout "$TIME_LIMIT" rxectl run --strict "${@:3}" -- \
		"$PROGRAMS/strict" "$2" rxe0 "$client_gid" "rxe$server" "$server_gid" >/tmp/report 2>&1 ||
		status=$?
	output=$(</tmp/report)
	echo "$output"
	equal "$status" "$1"
}

has() {
	[[ $output =~ $1 ]] || fail "nothing matches: $1"
}

# The wrong program must break its own rule, and no other.
twins() {
	local rule=${1%__*}
	rule=${rule//_/-}
	strictly "$MISUSE" "$1_wrong"
	has "misuse: $rule: "
	has 'ran to the end'
	[[ ${output//"misuse: $rule: "/} != *misuse:* ]] || fail "another rule is reported"
	strictly 0 "$1_right"
	equal "$output" 'ran to the end'
}

whole_report() {
	strictly "$MISUSE" buffer_changed_wrong
	has 'Where: +process [1-9][0-9]* \(strict\), device rxe0, QP [1-9][0-9]*, wr_id 0x[0-7]'
	has 'What: +The 4096 bytes of this WRITE'
	has 'On a NIC: It reads'
	has "#[0-9] buffer_changed at [^ ]*/buffers.c:$(line_of buffers.c 'post(round')"$'\n'
	equal "$(grep -c misuse: /tmp/report)" 1
	has 'buffer-changed in strict was found [2-8] times'
}

line_of() {
	grep -n -F -m 1 "$2" "$SELFTESTS/programs/strict/$1" | cut -d : -f 1
}

backtrace_of_a_receive() {
	strictly "$MISUSE" recv_too_short_wrong
	has "recv_too_short at [^ ]*/peers.c:$(line_of peers.c '64 - wrong')"$'\n'
}

allowed() {
	strictly 0 buffer_changed_wrong --allow buffer-changed
	equal "$output" 'ran to the end'
}

injected_failure() {
	strictly 1 bad_lkey_right --inject 'status=rnr_retry_exc_err'
	has 'completed with "RNR retry'
	[[ $output != *misuse:* ]]
}

hint() {
	strictly 3 lose_a_send
	has 'hint: a QP was destroyed before its sends'
	has 'lose_a_send at '
}

# without_rxectl COMMAND [ARG...]: the command makes what the provider's variable then names.
without_rxectl() {
	"$@" /tmp/notes
	ln -f /tmp/notes /tmp/kept
	RXE_RS_STRICT=/tmp/notes:$(stat -c %i /tmp/notes) on_path strict lose_the_reader
	[ ! -s /tmp/kept ]
}

# real SUITE PATTERN [OPTION]...: cases of another suite, which sets up the network itself.
real() {
	! [ -e /run/netns/ns0 ] || rxe-pair down
	rxectl run --strict "${@:3}" -- "$SELFTESTS/$1.sh" "$2"
}

rxe-pair up
use_path namespaces ipv4
tests=$("$PROGRAMS/strict")
pairs=$(sed -n 's/_wrong$//p' <<<"$tests")

check "a report says who, what and where, once" whole_report
check "a receive has the backtrace of its post" backtrace_of_a_receive
check "--allow turns a rule off" allowed
check "an injected failure is no misuse" injected_failure
check "a failure gets a hint at lost sends" hint
check "the provider outlives its reader" without_rxectl mkfifo
check "the provider writes to nothing but a pipe" without_rxectl touch
for name in $tests; do
	[[ $name != @(*_wrong|*_right|lose_*) ]] || continue
	check "device $name" strictly 0 "$name" \
		--allow send-queue-overflow --allow too-many-sges --allow inline-too-long
done
for name in $pairs; do
	check "rule $name" twins "$name"
done

rxe-provider stock
for name in $pairs; do
	[[ $name =~ $STOCK_SAMPLE || ($BREADTH && ! $name =~ $OF_THE_PROVIDER) ]] || continue
	check "stock $name" twins "$name"
done
rxe-provider "$RXE_PROVIDER"

if [ ! "$BREADTH" ]; then
	check "real rdma-core and perftest" real tools '^namespaces ipv4 (ibv_rc_pingpong|rping|ib_read_bw)$'
	check "real UCX, libfabric and Open MPI" real applications 'rc_verbs am_bw|fi_pingpong msg|MPI'
	finish
fi
# These post one buffer for all their receives, and never look at what comes.
ONE_BUFFER='ucmatose|udaddy|ib_send_bw|qperf'
for suite in tools applications; do
	# mckey destroys its QP without waiting for its sends, so its receiver waits for ever.
	check "real $suite" real $suite "!$ONE_BUFFER|mckey"
	check "real $suite with one buffer" real $suite "$ONE_BUFFER" --allow overlapping-receives
done
finish
