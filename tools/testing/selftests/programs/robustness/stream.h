/* SPDX-License-Identifier: GPL-2.0 */
/* Endless checked traffic on one connection, in bursts. Wrong data ends the program. */
#ifndef STREAM_H
#define STREAM_H

#include "target.h"

#define BURST 8

struct transfer {
	enum ibv_wr_opcode opcode;
	uint32_t source, size;
};

struct stream {
	struct endpoint from;
	struct target to;
	uint64_t random;
	struct transfer transfers[BURST];
	/* The completions that the burst still waits for. */
	int sends_due, receives_due, fins_due;
	bool in_burst;
	double burst_start, last_progress;
	uint64_t additions, bursts, bytes;
	/* Why it has stopped, if it has. */
	const char *broken;
};

/* From the fixture's first site to its second. */
void stream_open(struct stream *stream, enum transport transport, uint64_t seed);
/* Either QP may have been destroyed and set to NULL. */
void stream_close(struct stream *stream);
/* For a stream without an SRQ, in any state. */
void stream_reconnect(struct stream *stream);
/* Takes what has completed, and leaves a burst in flight. Never waits. */
void stream_step(struct stream *stream);
/* Steps until each has finished @bursts more. A stream that breaks or stalls ends the program. */
void streams_run(struct stream *streams, int count, unsigned int bursts);

#endif
