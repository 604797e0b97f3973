# SPDX-License-Identifier: GPL-2.0
#
# For the programs that use the direct verbs. They have LIBRXEDV as an order-only prerequisite.

TOP := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))../..)
LIBRXEDV := $(TOP)/build/provider/librxedv.so
CFLAGS += -I$(TOP)/include/uapi -idirafter $(TOP)/include

$(LIBRXEDV):
	$(MAKE) -C $(TOP)/tools/provider
