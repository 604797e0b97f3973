# SPDX-License-Identifier: GPL-2.0
#
# Runs inside the lab, from `make test-programs`. Builds what the selftests run in the guest.

OUT := $(abspath ../../../build/selftests)
CFLAGS := -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -MMD -pthread

objects = $(patsubst programs/%.c,$(OUT)/objects/%.o,$(1))
TRAFFIC := $(call objects,$(wildcard programs/*.c))
SEMANTICS := $(call objects,programs/endpoint.c $(wildcard programs/semantics/*.c))
FIXTURE := $(call objects,programs/endpoint.c programs/semantics/fixture.c programs/semantics/main.c)
XRC := $(call objects,$(wildcard programs/xrc/*.c))
TAGS := $(call objects,$(wildcard programs/tags/*.c))
MEMORY := $(call objects,$(wildcard programs/memory/*.c))
PROVIDER := $(call objects,$(wildcard programs/provider/*.c))
CM := $(call objects,$(wildcard programs/cm/*.c))
FAULTS := $(call objects,$(wildcard programs/faults/*.c))
MULTICAST := $(call objects,$(wildcard programs/multicast/*.c))
ROBUSTNESS := $(call objects,$(wildcard programs/robustness/*.c))
INTEROP := $(call objects,programs/endpoint.c programs/control.c $(wildcard programs/interop/*.c))
RAW := $(call objects,$(wildcard programs/raw/*.c))
DIRECT := $(call objects,programs/raw/frames.c programs/xrc/inbox.c $(wildcard programs/direct/*.c))
WATCHING := $(call objects,programs/raw/frames.c programs/xrc/inbox.c $(wildcard programs/watching/*.c))
EXAMPLES := $(addprefix $(OUT)/,xrc_example tags_example memory_example direct_example)
PROGRAMS := $(addprefix $(OUT)/,traffic semantics xrc tags memory provider connections faults \
	multicast operations raw direct watching robustness) $(EXAMPLES)

.PHONY: all
all: $(PROGRAMS) $(OUT)/collectives $(OUT)/kernel_verbs/kernel_verbs.ko

include ../direct.mk

$(OUT)/traffic: $(TRAFFIC)
$(OUT)/semantics: $(SEMANTICS)
$(OUT)/xrc: $(XRC) $(FIXTURE)
$(OUT)/provider: $(PROVIDER) $(FIXTURE)
$(OUT)/tags: $(TAGS) $(FIXTURE)
$(OUT)/memory: $(MEMORY) $(FIXTURE)
$(EXAMPLES): $(OUT)/%: $(OUT)/objects/%.o
$(OUT)/connections: $(CM) $(FIXTURE)
$(OUT)/connections: LDLIBS := -lrdmacm
$(OUT)/faults: $(FAULTS) $(FIXTURE)
$(OUT)/multicast: $(MULTICAST) $(FIXTURE)
$(OUT)/operations: $(INTEROP)
$(OUT)/watching: $(WATCHING) $(FIXTURE)
$(OUT)/raw: $(RAW) $(FIXTURE)
$(OUT)/direct: $(DIRECT) $(FIXTURE)
$(OUT)/direct $(OUT)/direct_example: LDLIBS := $(LIBRXEDV)
$(OUT)/direct $(OUT)/direct_example: | $(LIBRXEDV)
$(OUT)/robustness: $(ROBUSTNESS) $(FIXTURE) $(call objects,programs/raw/frames.c programs/xrc/inbox.c)
$(PROGRAMS):
	$(CC) -pthread -o $@ $^ -libverbs $(LDLIBS)

$(OUT)/collectives: programs/mpi/collectives.c programs/check.h Makefile
	@mkdir -p $(@D)
	mpicc $(filter-out -MMD,$(CFLAGS)) -o $@ $<

# The tests are listed in the order of their source.
$(SEMANTICS) $(XRC) $(TAGS) $(MEMORY) $(PROVIDER) $(CM) $(RAW) $(DIRECT) $(WATCHING): \
	CFLAGS += -fno-toplevel-reorder

$(OUT)/objects/%.o: programs/%.c Makefile
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -c -o $@ $<

# The manual's C block, up to the next line that is not indented.
$(OUT)/objects/%_example.o: ../../../Documentation/%.rst Makefile
	@mkdir -p $(@D)
	sed -n '/^.. code-block:: c$$/,/^[^ ]/{/^ /p}' $< | $(CC) $(CFLAGS) -x c -c -o $@ -

$(OUT)/kernel_verbs/kernel_verbs.ko: $(wildcard kernel_verbs/*) /opt/kernel/release
	@mkdir -p $(@D)
	$(MAKE) -C /opt/kernel/source M=$(CURDIR)/kernel_verbs MO=$(@D) \
		KERNELRELEASE=$(file </opt/kernel/release) modules
	@touch $@

.PHONY: debug-modules
debug-modules: $(patsubst %,$(OUT)/debug/%.ko,kernel_verbs staged_faults)

.SECONDEXPANSION:
$(OUT)/debug/%.ko: $$(wildcard $$*/*) /opt/debug-kernel/release
	@mkdir -p $(@D)/$*
	$(MAKE) -C /opt/debug-kernel/source CC=clang M=$(CURDIR)/$* MO=$(@D)/$* modules
	@cp $(@D)/$*/$*.ko $@

-include $(TRAFFIC:.o=.d) $(SEMANTICS:.o=.d) $(XRC:.o=.d) $(TAGS:.o=.d) $(MEMORY:.o=.d)
-include $(PROVIDER:.o=.d) $(CM:.o=.d) $(FAULTS:.o=.d) $(MULTICAST:.o=.d) $(INTEROP:.o=.d)
-include $(RAW:.o=.d) $(DIRECT:.o=.d) $(WATCHING:.o=.d) $(ROBUSTNESS:.o=.d)
