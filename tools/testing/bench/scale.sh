#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Runs in the guest, from `make bench-scale`.
set -eu

rxe-pair up
"$RXE_CHECKOUT/build/bench/scale" "$(rxe-gid rxe0 10.0.0.1)" "$(rxe-gid rxe1 10.0.0.2)"
