# SPDX-License-Identifier: GPL-2.0
#
# Runs inside the lab, from `make test-programs`. Builds what the selftests run in the guest.

OUT := $(abspath ../../../build/selftests)
CFLAGS := -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -MMD -pthread

objects = $(patsubst programs/%.c,$(OUT)/objects/%.o,$(1))
TRAFFIC := $(call objects,$(wildcard programs/*.c))
SEMANTICS := $(call objects,programs/endpoint.c $(wildcard programs/semantics/*.c))

.PHONY: all
all: $(OUT)/traffic $(OUT)/semantics $(OUT)/kernel_verbs/kernel_verbs.ko

$(OUT)/traffic: $(TRAFFIC)
$(OUT)/semantics: $(SEMANTICS)
$(OUT)/traffic $(OUT)/semantics:
	$(CC) -pthread -o $@ $^ -libverbs

# The tests are listed in the order of their source.
$(SEMANTICS): CFLAGS += -fno-toplevel-reorder

$(OUT)/objects/%.o: programs/%.c Makefile
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -c -o $@ $<

$(OUT)/kernel_verbs/kernel_verbs.ko: $(wildcard kernel_verbs/*) /opt/kernel/release
	@mkdir -p $(@D)
	$(MAKE) -C /opt/kernel/source M=$(CURDIR)/kernel_verbs MO=$(@D) \
		KERNELRELEASE=$(file </opt/kernel/release) modules
	@touch $@

-include $(TRAFFIC:.o=.d) $(SEMANTICS:.o=.d)
