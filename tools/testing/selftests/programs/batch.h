/* SPDX-License-Identifier: GPL-2.0 */
#ifndef BATCH_H
#define BATCH_H

#include "workload.h"

/* The size of buffer that batch_run() needs. */
size_t batch_buffer_size(const struct plan *mine, const struct plan *theirs);

/*
 * Posts @mine while the peer posts @theirs. Checks each completion, and then each byte of the
 * buffer, gaps included, against a model.
 */
void batch_run(struct endpoint *end, const struct plan *mine, const struct plan *theirs);

#endif
