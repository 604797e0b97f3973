#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# shellcheck disable=SC2016
#
# rxectl as a command: processes, privileges, messages, captures, status and sweep. What the rules,
# the profiles and strict mode do is for the suites of those names.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

NO_PD='fail=ENOMEM verb=alloc_pd'
NOBODY=(setpriv --reuid 65534 --regid 65534 --clear-groups)
# A command that says who it is, and then waits.
SLEEPER=(sh -c 'echo $$ >/tmp/pid; exec sleep 1000')

# subject NAME: sets $subject to that command of programs/subjects, over the chosen path.
subject() {
	subject=(nsenter --net=/run/netns/ns0 "$PROGRAMS/subjects" "$1"
		rxe0 "$client_gid" "rxe$server" "$server_gid")
}

# exits STATUS COMMAND [ARG...]: keeps its stdout in /tmp/out and its stderr in /tmp/err.
exits() {
	local status=0
	timeout "$TIME_LIMIT" "${@:2}" >/tmp/out 2>/tmp/err || status=$?
	cat /tmp/out /tmp/err
	equal "$status" "$1"
}

# start COMMAND [ARG...]: returns once it has written /tmp/pid.
start() {
	rm -f /tmp/pid
	"$@" &
	wait_until test -s /tmp/pid
}

is_gone() {
	! grep -qs '^State:.[^Z]' "/proc/$1/status"
}

status_and_stdio() {
	exits 7 rxectl run -- sh -c 'cat; echo "$0" >&2; exit 7' 'two words' <<<input
	equal "$(</tmp/out), $(</tmp/err)" 'input, two words'
	exits 127 rxectl run -- absent
	exits 126 rxectl run -- /etc/hosts
}

# Neither the session's socket nor a blocked signal reaches the command.
inheritance() {
	local show=(sh -c 'ls /proc/$$/fd; exec grep -E "^Sig(Blk|Ign)" /proc/self/status')
	equal "$(rxectl run --pcap /tmp/unused -- "${show[@]}")" "$("${show[@]}")"
}

# A shell cannot tell a death by signal from an exit with 128 more.
death_by_signal() {
	python3 -S - <<-'END'
	import subprocess
	for signal in 9, 11, 15:
	    status = subprocess.call(["rxectl", "run", "sh", "-c", f"kill -{signal} $$"])
	    assert status == -signal, status
	END
}

signal_for_the_command() {
	local status=0
	start rxectl run -- sh -c 'trap "exit 9" TERM; echo $$ >/tmp/pid; while :; do sleep 0.1; done'
	kill $!
	wait $! || status=$?
	equal "$status" 9
}

# The command dies with rxectl. Its child lives on, and is free of the rule.
nothing_stays() {
	subject exchange
	mkfifo /tmp/go
	start rxectl run --inject "$NO_PD" -- sh -c \
		'("$@"; echo $? >/tmp/before; echo $$ >/tmp/pid; read -r _ </tmp/go; "$@"; echo $? >/tmp/after) &
		exec sleep 1000' - "${subject[@]}"
	kill -KILL $!
	wait_until is_gone "$(</tmp/pid)"
	echo >/tmp/go
	wait_until test -s /tmp/after
	equal "$(</tmp/before) $(</tmp/after)" '1 0'
	equal "$(rxectl inject list)" ''
}

only_descendants() {
	subject exchange
	start rxectl run --inject "$NO_PD" --inject drop -- "${SLEEPER[@]}"
	"${subject[@]}"
	# cat ends when the orphan does.
	exits 0 rxectl run --inject "$NO_PD" -- sh -c '( (sleep 0.2; "$@") & ) | cat' - "${subject[@]}"
	grep "^rxectl: '$NO_PD' fired on match 1: dev=rxe0 verb=alloc_pd$" /tmp/err
}

# The shell's job is a child of rxectl, but not of the command.
inherited_child() {
	subject exchange
	mkfifo /tmp/begun /tmp/ended
	exits 0 sh -c '(read -r _ </tmp/begun; "$@"; echo $? >/tmp/ended) &
		exec rxectl run --inject "$0" -- sh -c "echo >/tmp/begun; cat /tmp/ended"' "$NO_PD" "${subject[@]}"
	equal "$(</tmp/out)" 0
}

unprivileged() {
	local words
	subject exchange
	rxectl inject add 'drop qp=9999'
	for words in 'run touch /tmp/ran' 'sweep touch /tmp/ran' 'inject add drop' 'inject clear'; do
		# shellcheck disable=SC2086
		exits 125 "${NOBODY[@]}" /tmp/rxectl $words
		grep CAP_NET_ADMIN /tmp/err
	done
	exits 125 "${NOBODY[@]}" unshare --map-root-user --net /tmp/rxectl inject add drop
	[ ! -e /tmp/ran ]
	"${subject[@]}"
	equal "$(rxectl inject list)" 'drop qp=9999  # matched 0, never fired'
	rxectl inject clear
}

firings() {
	subject exchange
	exits 0 rxectl run --inject 'duplicate opcode=write nth=2' --inject 'drop,opcode=write,nth=99' -- \
		"${subject[@]}"
	grep -E "^rxectl: 'duplicate .*' fired on match 2: dev=rxe0 qp=[0-9]+ opcode=write psn=5001 wr_id=0x1$" /tmp/err
	grep -x "rxectl: 'drop opcode=write nth=99' matched 3, never fired" /tmp/err
	equal "$(wc -l </tmp/err)" 2
}

seed_is_told() {
	exits 0 rxectl run --inject 'drop p=0.5' -- true
	grep -E '^rxectl: replay with --seed [0-9]+$' /tmp/err
	exits 1 rxectl run --strict -- false
	grep -E '^rxectl: replay with --seed [0-9]+$' /tmp/err
	exits 0 rxectl run --strict -- true
	prints_no seed cat /tmp/err
}

machine_rules() {
	subject exchange
	rxectl inject add 'duplicate dev=rxe0 opcode=write every=2' 'nak=rnr dev=rxe1 psn=0x7'
	"${subject[@]}"
	diff - <(rxectl inject list) <<-END
	duplicate dev=rxe0 opcode=write every=2  # matched 3, fired 1
	nak=rnr dev=rxe1 psn=7                   # matched 0, never fired
	END
	exits 0 rxectl inject clear
	equal "$(</tmp/err)" "rxectl: 'nak=rnr dev=rxe1 psn=7' matched 0, never fired"
	equal "$(rxectl inject list)" ''
}

mistyped() {
	exits 125 rxectl inject add drop 'drop dev=rxe7 nth=3'
	diff - /tmp/err <<-END
	rxectl: bad rule: dev= takes one of: rxe0, rxe1
	  drop dev=rxe7 nth=3
	           ^^^^
	END
	equal "$(rxectl inject list)" ''
	exits 125 rxectl run --inject port-down -- echo ran
	grep 'only `inject add`' /tmp/err
	[ ! -s /tmp/out ]
}

# capture NAME [OPTION]...: of `exchange`, into /tmp/NAME.pcap.
capture() {
	subject exchange
	rxectl run --pcap "/tmp/$1.pcap" "${@:2}" -- "${subject[@]}"
}

# expected_packets [COPIES]: those of `exchange` but for its ACKs, whose number may vary. Each has
# its source, UDP length, opcode and PSN.
expected_packets() {
	echo "$client_address 1064 6 5000"
	for ((copy = 0; copy < ${1:-1}; copy++)); do
		echo "$client_address 1048 7 5001"
	done
	echo "$client_address 976 8 5002"
	echo "$client_address 40 12 5003"
	echo "$server_address 128 16 5003"
}

# tshark is slow to start, so it gets all captures at once.
captures() {
	local number=0 path
	for path in {namespaces,one_device}\ {ipv4,ipv6}; do
		use_path "${path% *}" "${path#* }"
		capture $((++number))
		expected_packets >>/tmp/expected
	done
	capture $((++number)) --inject 'duplicate opcode=write nth=2'
	expected_packets 2 >>/tmp/expected
	mergecap -a -w /tmp/all.pcapng /tmp/[1-5].pcap
	tshark -n -r /tmp/all.pcapng -T fields -e ip.src -e ipv6.src -e udp.length \
		-e infiniband.bth.opcode -e infiniband.bth.psn -e _ws.malformed >/tmp/dissected
	(($(awk '$3 == 17' /tmp/dissected | wc -l) >= number))
	awk '$3 != 17 { $1 = $1; print }' /tmp/dissected | diff /tmp/expected -
}

capture_without_room() {
	subject exchange
	exits 125 rxectl run --pcap /dev/full -- "${subject[@]}"
	grep 'cannot write /dev/full: No space' /tmp/err
}

# Each packet is logged twice, which makes more than the log holds.
long_run() {
	subject flood
	exits 0 rxectl run --pcap /tmp/long --inject 'duplicate opcode=write every=200' -- "${subject[@]}"
	equal "$(grep -c 'fired on match' /tmp/err)" 10
	grep -E "^rxectl: '.*' matched [0-9]{4}, fired [1-9][0-9]$" /tmp/err
	(($(stat -c %s /tmp/long) > 10 << 20))
}

# The command stops rxectl while its rule fires more often than the log can tell.
lost_records() {
	subject persistent
	exits 125 rxectl run --inject "$NO_PD" -- \
		sh -c 'kill -STOP $PPID; "$@"; kill -CONT $PPID' - "${subject[@]}"
	grep -E '^rxectl: [0-9]+ records were lost' /tmp/err
}

status() {
	subject stuck
	"${subject[@]}" &
	local pid=$!
	wait_until prints receiver rxectl status
	exits 0 nsenter --net=/run/netns/ns1 "${NOBODY[@]}" /tmp/rxectl status
	grep -x 'rxe1 on veth1: ACTIVE' /tmp/out
	grep -E "^  [0-9]+ +RC +RTS +[0-9]+ +subjects\[$pid\] +2 +[a-z]+ +[0-9]+ +1 +message$" /tmp/out
	python3 -S - "$pid" <<-'END'
	import json, subprocess, sys
	watch = subprocess.Popen(["rxectl", "status", "--watch", "--json"], stdout=subprocess.PIPE)
	for _ in range(2):
	    devices = json.loads(watch.stdout.readline())
	    assert [device["name"] for device in devices] == ["rxe0", "rxe1"], devices
	    near, far = ([qp for qp in it["qps"] if qp["pid"] == int(sys.argv[1])][0] for it in devices)
	    assert near["peer"] == far["qp"] and (near["rq_queued"], far["rq_queued"]) == (1, 0), devices
	watch.terminate()
	END
}

sweep() {
	subject careless
	exits 1 rxectl sweep -- "${subject[@]}"
	diff - <(sed '$d; s/ -- nsenter .*//' /tmp/out) <<-END
	crashed (SIGSEGV)     rxectl run --inject 'fail=ENOMEM verb=create_srq nth=1'
	hung                  rxectl run --inject 'status=general_err opcode=write nth=1'
	succeeded regardless  rxectl run --inject 'status=general_err opcode=read nth=1'
	never fired           rxectl run --inject 'fail=ENOMEM verb=resize_cq nth=1'
	END
	grep 'opcode=recv nth=1: failed cleanly$' /tmp/err
	grep 'verb=reg_mr nth=1: failed cleanly$' /tmp/err
	refused pgrep -x subjects
	exits 139 sh -c "$(sed -n '1s/^crashed [^ ]* *//p' /tmp/out)"
}

# Also a process that has left its parent and its session, but none that the sweep did not start.
sweep_cleans_up() {
	local bystander status=0
	sleep 1000 &
	bystander=$!
	start rxectl sweep -- sh -c 'setsid --fork "$@"; exec sleep 1000' - "${SLEEPER[@]}"
	kill $!
	wait $! || status=$?
	equal "$status" 143
	is_gone "$(</tmp/pid)"
	refused is_gone "$bystander"
}

nothing_to_sweep() {
	exits 125 rxectl sweep -- true
	grep 'used no device' /tmp/err
	exits 125 rxectl sweep -- false
	grep 'failed even without a fault' /tmp/err
	exits 125 rxectl sweep --timeout 100ms -- sleep 1000
	grep 'hung even without a fault' /tmp/err
}

without_the_module() {
	rxe-pair down
	rxe-driver unload
	exits 125 rxectl run -- true
	grep 'rxe_rs is not loaded' /tmp/err
}

# The checkout may be closed to other users.
cp "$(command -v rxectl)" /tmp/
rxe-pair up
use_path namespaces ipv4
for name in status_and_stdio inheritance death_by_signal signal_for_the_command nothing_stays \
	only_descendants inherited_child unprivileged firings seed_is_told machine_rules \
	mistyped captures capture_without_room long_run lost_records status sweep \
	sweep_cleans_up nothing_to_sweep without_the_module; do
	check $name $name
done
finish
