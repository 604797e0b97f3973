# SPDX-License-Identifier: GPL-2.0
#
# Builds rxectl from Debian's crates. `make rxectl` runs this in the lab.

BUILD ?= $(abspath ../../build)
export CARGO_HOME := $(BUILD)/cargo/home
export CARGO_TARGET_DIR := $(BUILD)/cargo/rxectl

.PHONY: all
all:
# The lock file would hold on to versions that Debian has replaced.
	@[ ! Cargo.lock -ot /usr/share/cargo/registry ] || rm -f Cargo.lock
	cargo build --offline --release --quiet
	install -C -D $(CARGO_TARGET_DIR)/$(CARGO_BUILD_TARGET)/release/rxectl $(BUILD)/bin/rxectl
