/* SPDX-License-Identifier: GPL-2.0 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include <infiniband/driver.h>
#include <rdma/rdma_user_rxe.h>
#include <rdma/rdma_user_rxe_rs.h>
