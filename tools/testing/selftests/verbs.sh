#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The semantics of the verbs for user space. The tests are in programs/semantics.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

names=$("$PROGRAMS/semantics")
rxe-pair up
for path in namespaces one_device; do
	use_path $path ipv4
	for name in $names; do
		check "$path $name" on_path semantics "$name"
		if [ ! -e /sys/class/infiniband/rxe0 ]; then
			inside ns0 rdma link add rxe0 type rxe netdev veth0
			use_path $path ipv4
		fi
	done
done
finish
