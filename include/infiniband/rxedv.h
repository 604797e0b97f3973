/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * Direct verbs for rxe_rs: the rings of queues that were created with the ordinary verbs.
 *
 * Link with -lrxedv -libverbs. Documentation/direct.rst has the layouts and the ordering rules.
 * A function that returns int gives 0 or an errno: EOPNOTSUPP for an object of another provider
 * or driver. The slots of a ring are the business of one thread at a time.
 */
#ifndef RXEDV_H
#define RXEDV_H

/* Before the kernel's headers, which would otherwise define its structs again. */
#include <netinet/in.h>

#include <infiniband/verbs.h>
#include <rdma/rdma_user_rxe_rs.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A later version only adds functions, and fields at the end of struct rxedv_qp. */
#define RXEDV_VERSION 1

/*
 * A power of two of slots, one of which stays empty. Each starts with a struct rxe_rs_wqe, a
 * struct rxedv_recv_wqe or a struct ibv_wc. A ring that does not exist is all zeros.
 */
struct rxedv_ring {
	void *slots;
	/* The doorbell records: indices that run freely, each on a cache line of its own. */
	uint32_t *producer;
	uint32_t *consumer;
	uint32_t slot_count;
	uint32_t slot_size;
};

struct rxedv_qp {
	struct rxedv_ring sq;
	struct rxedv_ring rq;
	/* While this is not zero, the driver will look at the send ring without a doorbell. */
	const uint32_t *polling;
	/* The longest message, datagram or frame, at the time of the query. */
	uint32_t max_message;
	uint32_t reserved;
};

/* Further buffers follow it in its slot. */
struct rxedv_recv_wqe {
	uint64_t wr_id;
	uint32_t unused_1[5];
	uint32_t num_sge;
	uint32_t unused_2[2];
	struct rxe_sge sge;
};

#ifndef __cplusplus
_Static_assert(sizeof(struct rxe_rs_wqe) == 64, "a common request fills one cache line");
_Static_assert(offsetof(struct rxe_queue_buf, data) % 64 == 0, "slots start on a cache line");
_Static_assert(offsetof(struct rxe_queue_buf, consumer_index) -
	       offsetof(struct rxe_queue_buf, producer_index) >= 64, "the indices share no line");
_Static_assert(offsetof(struct rxedv_recv_wqe, num_sge) == offsetof(struct rxe_recv_wqe, dma.num_sge) &&
	       offsetof(struct rxedv_recv_wqe, sge) == sizeof(struct rxe_recv_wqe),
	       "a receive has the layout of rdma_user_rxe.h");
#endif

/* The version that @context offers, or 0 if it has no direct verbs. */
uint32_t rxedv_version(struct ibv_context *context);

/* @size is sizeof(*out). The rings last until their queue is destroyed or resized. */
int rxedv_query_qp(struct ibv_qp *qp, struct rxedv_qp *out, size_t size);
int rxedv_query_cq(struct ibv_cq *cq, struct rxedv_ring *out);
int rxedv_query_srq(struct ibv_srq *srq, struct rxedv_ring *out);
int rxedv_query_wq(struct ibv_wq *wq, struct rxedv_ring *out);
/* Gives what names @ah in wr.ud.ah_num. */
int rxedv_query_ah(struct ibv_ah *ah, uint32_t *number);

static inline void *rxedv_slot(const struct rxedv_ring *ring, uint32_t index)
{
	return (char *)ring->slots + (size_t)(index & (ring->slot_count - 1)) * ring->slot_size;
}

/* How many slots from *producer on may be written. */
uint32_t rxedv_room(const struct rxedv_ring *ring);
/* How many slots from *consumer on may be read. */
uint32_t rxedv_filled(const struct rxedv_ring *ring);
/* Hands over @count slots that were written. Receives need nothing more. */
void rxedv_produce(const struct rxedv_ring *ring, uint32_t count);
/* Gives back @count slots that were read. */
void rxedv_consume(const struct rxedv_ring *ring, uint32_t count);

/*
 * Hands over @count WQEs from *sq.producer on, and rings the doorbell once if that is needed.
 *
 * ENOMEM:   The ring has no room for that many.
 * EMSGSIZE: One is longer than max_message.
 * EINVAL:   The QP is not ready to send.
 *
 * After these none has been handed over. Any other errno is the doorbell's: EIO if the device is gone.
 */
int rxedv_submit(struct ibv_qp *qp, uint32_t count);

/* Makes the driver look at the rings of @qp. */
int rxedv_doorbell(struct ibv_qp *qp);

#ifdef __cplusplus
}
#endif

#endif /* RXEDV_H */
