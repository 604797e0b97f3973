#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# In a guest: the module carries traffic of each basic kind, and unloads.
set -eu

"$RXE_CHECKOUT/tools/testing/selftests/tools.sh" \
	'^namespaces ipv4 (rping|ibv_(rc|ud)_pingpong|ib_atomic_bw)$'
rxe-driver unload
