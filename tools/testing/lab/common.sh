# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Locations and helpers shared by the lab's host-side scripts.

LAB_SCRIPTS=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
CHECKOUT=$(readlink -f "$LAB_SCRIPTS/../../..")
LAB=${RXE_LAB:-${XDG_CACHE_HOME:-$HOME/.cache}/rxe_rs}
LAB_ROOT=$LAB/root
# Debian's kernels that a guest can boot instead of the stock one.
FLAVOURS='rt-amd64|arm64|arm64-16k'

die() {
	echo "lab: $*" >&2
	exit 1
}

# Runs the calling script again under sudo, unless this is root already.
become_root() {
	[ "$EUID" -ne 0 ] || return 0
	command -v sudo >/dev/null || die "the lab is a chroot and needs root, but sudo is missing"
	mkdir -p "$LAB"
	local name settings=("RXE_LAB=$LAB" "RXE_LAB_USER=$EUID:$(id -g)" "RXE_LAB_GROUPS=$(id -G | tr ' ' ,)")
	for name in "${!RXE_@}" "${!DEBIAN_MIRROR@}" "${!http_proxy@}" "${!https_proxy@}"; do
		settings+=("$name=${!name}")
	done
	exec sudo env "${settings[@]}" "$0" "$@"
}
