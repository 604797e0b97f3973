#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Debian's builds of the libraries and programs that people run on RDMA.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

GROUP=239.1.2.3

# carried BYTES COMMAND [ARG...]: rxe0 sends, and rxe1 receives, at least the command's payload.
# That leaves nothing for TCP or shared memory to have carried.
carried() {
	local sent received
	sent=$(counter rxe0 sent_bytes) received=$(counter rxe1 rcvd_bytes)
	"${@:2}"
	sent=$(($(counter rxe0 sent_bytes) - sent)) received=$(($(counter rxe1 rcvd_bytes) - received))
	((sent >= $1 && received >= $1)) || fail "$sent bytes sent and $received received, not $1"
}

# Programs that poll at both ends get a CPU for each.
serve() {
	start_inside ns1 taskset -c 1 "$@"
}

call() {
	inside ns0 taskset -c 0 "$@" | tee /tmp/report
	wait $!
}

# ucx TRANSPORT TEST SIZE
ucx() {
	# Debian's build runs as an MPI job unless its input is a terminal.
	local perftest=(sh -c 'exec ucx_perftest -P 0 "$@" </dev/ptmx' -)
	serve "${perftest[@]}" -d rxe1:1 -x "$1"
	wait_until listening_on_tcp
	call "${perftest[@]}" "$server_ipv4" -d rxe0:1 -x "$1" -t "$2" -s "$3" -D bcopy -n 200 -w 10 -f
	grep -Eq '^(Final:)? +200 ' /tmp/report
}

fabric() {
	serve fi_pingpong -c -I 30 -d rxe1 "$@"
	wait_until listening_on_tcp
	call fi_pingpong -c -I 30 -d rxe0 "$@" "$server_ipv4"
	grep -Eq '^[0-9.]+[km]? +30 +=30 ' /tmp/report
}

rsockets() {
	serve rstream -b "$server_address" -T v -S 20000 -C 5 -I 4
	wait_until listening_on_cm
	call rstream -s "$server_address" -T v -S 20000 -C 5 -I 4
	grep -q '^custom ' /tmp/report
}

# Its clock ticks every 10 ms, and a run within one tick has no bandwidth. So this checks the counts.
qperf_test() {
	start_inside ns1 qperf
	wait_until listening_on_tcp
	inside ns0 qperf "$server_ipv4" -to 30 -li rxe0 -ri rxe1 -cm1 -m 4096 -n 100 -t 0 -vvs "$1" quit |
		tee /tmp/report
	grep -Eq 'recv_msgs += +100 *$' /tmp/report
	prints_no _errors cat /tmp/report
}

# The receiver exits once it has had every message.
multicast_key() {
	serve stdbuf -oL mckey -m "$GROUP" -b "$server_address" -C 10 -S 1000 >/tmp/receiver
	wait_until grep -q 'joined dgid' /tmp/receiver
	call mckey -m "$GROUP" -b "$client_address" -C 10 -S 1000 -s
	grep -q 'return status 0' /tmp/receiver
}

checked_multicast() {
	use_path namespaces "$1"
	on_path multicast each_member_gets_one_copy
	on_path multicast a_group_stays_until_its_last_lid_is_detached
}

# Two ranks on each device. Open MPI's own transports are off, and UCX may use only verbs.
mpi_collectives() {
	export UCX_TLS=rc_verbs,ud_verbs,self
	# shellcheck disable=SC2016
	local rank='UCX_NET_DEVICES=rxe$((OMPI_COMM_WORLD_RANK / 2)):1 exec "$0"'
	inside ns0 mpirun --allow-run-as-root --oversubscribe --bind-to none \
		--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self \
		--mca osc ucx --mca coll basic,libnbc,tuned --mca mpi_yield_when_idle 1 \
		-n 4 sh -c "$rank" "$PROGRAMS/collectives" | tee /tmp/report
	equal "$(grep -c '^rank [0-3] of 4 is done' /tmp/report)" 4
}

rxe-pair up
use_path namespaces ipv4
for transport in rc_verbs ud_verbs; do
	check "ucx_perftest $transport am_lat" carried 200000 ucx $transport am_lat 1000
	check "ucx_perftest $transport am_bw" carried 200000 ucx $transport am_bw 1000
done
check "ucx_perftest rc_verbs put_bw" carried 200000 ucx rc_verbs put_bw 1000
check "fi_pingpong msg" carried $((30 << 16)) fabric -p verbs -e msg -S 65536
check "fi_pingpong rdm" carried $((30 << 16)) fabric -p "verbs;ofi_rxm" -e rdm -S 65536
check rstream carried 400000 rsockets
check "qperf rc_bw" carried 400000 qperf_test rc_bw
check ibv_uc_pingpong carried $((50 * 4096)) pingpong ibv_uc_pingpong -n 50 -s 4096
check mckey carried 10000 multicast_key
check "ipv4 multicast with checked data" checked_multicast ipv4
check "ipv6 multicast with checked data" checked_multicast ipv6
# The all-to-all alone sends 64 KiB from each of two ranks to each of the other two.
check "Open MPI collectives on four ranks" carried $((4 << 16)) mpi_collectives
finish
