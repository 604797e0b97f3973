# SPDX-License-Identifier: GPL-2.0
#
# Builds the provider for the libibverbs of this system. `make provider` runs this in the lab.

BUILD ?= $(abspath ../../build)
RDMA_CORE_SOURCE ?= /opt/rdma-core
export RDMA_CORE_SOURCE
export CARGO_HOME := $(BUILD)/cargo/home
export CARGO_TARGET_DIR := $(BUILD)/cargo/provider

# libibverbs looks for a file with the version of its private interface in the name.
INTERFACE := $(shell sed -n 's/^set(IBVERBS_PABI_VERSION "\(.*\)")$$/\1/p' \
	$(RDMA_CORE_SOURCE)/CMakeLists.txt)

.PHONY: all
all:
	cargo build --offline --release --quiet
	install -C -D -m 644 $(CARGO_TARGET_DIR)/$(CARGO_BUILD_TARGET)/release/librxe_rs.so \
		$(BUILD)/provider/librxe_rs-rdmav$(INTERFACE).so
	ln -sf librxe_rs-rdmav$(INTERFACE).so $(BUILD)/provider/librxedv.so
