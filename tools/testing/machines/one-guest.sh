#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: one-guest.sh PATTERN [FACT=VALUE]...
#
# In a guest: shows that it is the machine that the facts describe, and then runs teardown, checked
# traffic and loss from the selftests.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

fact() {
	case $1 in
	architecture) uname -m ;;
	page_size) getconf PAGESIZE ;;
	online | possible) cat "/sys/devices/system/cpu/$1" ;;
	nodes) cat /sys/devices/system/node/node*/cpulist | paste -sd/ ;;
	preemption) uname -v | grep -o 'PREEMPT[A-Z_]*' ;;
	esac
}

has() {
	equal "$(fact "${1%=*}")" "${1#*=}"
}

uses_our_provider() {
	use_path namespaces ipv4
	prints '/librxe_rs-rdmav[0-9]+\.so$' on_path provider identify
}

# suite NAME PATTERN: each makes rxe-pair's network and leaves it behind.
suite() {
	[ ! -e /run/netns/ns0 ] || rxe-pair down
	"$SELFTESTS/$1.sh" "$2" 2>&1 | sed -u 's/^/  /' >&3
}

exec 3>&1
for wanted in "${@:2}"; do
	check "$wanted" has "$wanted"
done
check teardown suite robustness '^teardown'
check traffic suite payloads \
	'^namespaces (ipv4 (mtu 256|large messages$)|ipv6 (mtu 4096|extended))|^one_device ipv4 mtu 1024'
check "our provider" uses_our_provider
check loss suite loss 'batches ipv6|ipv4 mtu 1024|deep|large'
finish
