# SPDX-License-Identifier: GPL-2.0

ifneq ($(KERNELRELEASE),)

# Read by Kbuild. Outside a kernel tree nothing has run our Kconfig.
ifneq ($(KBUILD_EXTMOD),)
export CONFIG_RDMA_RXE_RS := m
endif
obj-$(CONFIG_RDMA_RXE_RS) += rxe_rs/

else

BUILD := $(CURDIR)/build
LAB := tools/testing/lab
LAB_KERNEL = KDIR=/opt/kernel/source KERNEL_RELEASE=$$(cat /opt/kernel/release)

.PHONY: module lab clean

ifdef KDIR
KBUILD = $(MAKE) -C $(KDIR) M=$(CURDIR) MO=$(BUILD)/module \
	$(if $(KERNEL_RELEASE),KERNELRELEASE=$(KERNEL_RELEASE))

module:
	@mkdir -p $(BUILD)/module
	@$(KBUILD) modules
	@cp -p $(BUILD)/module/rxe_rs/rxe_rs.ko $(BUILD)/
else
module: lab
	@$(LAB)/enter sh -c 'make --no-print-directory $(LAB_KERNEL)'
endif

lab:
	@$(LAB)/setup

clean:
	rm -rf $(BUILD)

endif
