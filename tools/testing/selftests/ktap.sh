# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# KTAP for the suites. A suite's first argument is a regular expression that selects its cases,
# or with a leading "!" all the others.
# The plan comes last, so a suite that dies has none and counts as failed.

KTAP_FILTER=${1:-}
ktap_count=0
ktap_failures=0

echo "KTAP version 1"

# check NAME COMMAND [ARG...]
# Runs one case in a subshell that stops at the first failing command. Shows its output if it fails,
# or if KTAP_VERBOSE is set.
check() {
	local name=$1 log status
	shift
	if [[ $KTAP_FILTER == '!'* ]]; then
		[[ ! $name =~ ${KTAP_FILTER:1} ]] || return 0
	else
		[[ $name =~ $KTAP_FILTER ]] || return 0
	fi
	ktap_count=$((ktap_count + 1))
	log=$(mktemp)
	set +e
	(
		set -eE -o pipefail
		shopt -s inherit_errexit
		trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
		trap stop_jobs EXIT
		"$@"
	) >"$log" 2>&1 </dev/null
	status=$?
	set -e
	if [ $status -ne 0 ] || [ -n "${KTAP_VERBOSE:-}" ]; then
		tail -n 40 "$log" | awk '{ print "# " $0 }'
	fi
	if [ $status -eq 0 ]; then
		echo "ok $ktap_count $name"
	else
		echo "not ok $ktap_count $name"
		ktap_failures=$((ktap_failures + 1))
	fi
	rm "$log"
}

stop_jobs() {
	local job
	for job in $(jobs -p); do
		kill "$job" 2>/dev/null || true
	done
	wait
}

finish() {
	echo "1..$ktap_count"
	exit $((ktap_failures > 0 || ktap_count == 0))
}
