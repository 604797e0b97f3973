/* SPDX-License-Identifier: GPL-2.0 */

#include <linux/kconfig.h>
#include <linux/compiler_types.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_user_rxe_rs.h>
