/* SPDX-License-Identifier: GPL-2.0 */
/* The receiving end of each transport, behind one interface. */
#ifndef TARGET_H
#define TARGET_H

#include "../fixture/fixture.h"

enum transport { RC, ON_DEMAND, UC, UD, XRC, TAGGED, TRANSPORTS };

extern const char *const transport_names[TRANSPORTS];

/* All of its receives complete into end.receives. */
struct target {
	enum transport transport;
	struct endpoint end;
	struct ibv_xrcd *domain;
	struct ibv_srq *srq;
	uint32_t srq_number;
};

/* Opens an ordinary endpoint of the QP type and kind of memory that go with @transport. */
void open_for(struct endpoint *end, struct site site, enum transport transport);
/* Replaces the endpoint's region by one for a part of its buffer. */
void register_part(struct endpoint *end, size_t offset, size_t size, int access);
/* Resets the QP, discards its completions and events, and connects it again. */
void connect_anew(struct endpoint *end, struct address peer);

/* Leaves the QP in RESET. */
void target_open(struct target *target, struct site site, enum transport transport);
void target_close(struct target *target);
/* Posts a receive, or for TAGGED a buffer with @id as its tag. Returns an errno. */
int target_offer(struct target *target, uint64_t id, size_t offset, uint32_t size);

/* The size of a test, from the environment. */
unsigned long size_from(const char *variable);

#endif
