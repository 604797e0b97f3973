// SPDX-License-Identifier: GPL-2.0
/* Page faults that take longer than a requester waits for an answer, or that never end. */
#include <pthread.h>
#include <sys/mman.h>

#include "../fixture/paging.h"
#include "../random.h"

/* With seven retries, a requester gives up after at most 0.8 seconds of silence. */
#define TIMEOUT 13
#define FAULT_MICROSECONDS 1000000
#define SIZE (4 * PAGE)

/* Each has its own QPs and its own SIZE bytes of both buffers. */
static const struct {
	enum ibv_wr_opcode opcode;
	/* Where the absent page is. */
	size_t hole;
} cases[] = {
	{ IBV_WR_SEND, 0 },
	{ IBV_WR_SEND, 2 * PAGE },
	{ IBV_WR_RDMA_WRITE, 0 },
	{ IBV_WR_RDMA_WRITE, 2 * PAGE },
	{ IBV_WR_RDMA_READ, 0 },
	{ IBV_WR_RDMA_READ, 2 * PAGE },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, 0 },
};

#define CASES ARRAY_SIZE(cases)
#define ATOMIC_OFFSET ((CASES - 1) * SIZE)

static void connect_on_demand(void)
{
	settings.timeout = TIMEOUT;
	connect_pair();
	page_on_demand(&requester, requester.buffer, settings.buffer_size);
	page_on_demand(&responder, responder.buffer, settings.buffer_size);
}

static void post_cases(void)
{
	for (size_t i = 0; i < CASES; i++) {
		struct ibv_sge sge = { responder.self.buffer + i * SIZE, SIZE, responder.mr->lkey };
		struct ibv_recv_wr *refused, receive = { .sg_list = &sge, .num_sge = 1 };
		bool atomic = i * SIZE == ATOMIC_OFFSET;
		struct work work;

		connect_another_pair(1);
		CHECK_EQ(ibv_post_recv(responder.qp, &receive, &refused), 0);
		prepare(&work, 1, cases[i].opcode, atomic ? 8 : SIZE);
		work.sge.addr += i * SIZE;
		*(atomic ? &work.wr.wr.atomic.remote_addr : &work.wr.wr.rdma.remote_addr) = sge.addr;
		submit(&work);
	}
}

static void expect_cases(void)
{
	for (size_t i = 0; i < CASES; i++)
		expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	CHECK_EQ(memcmp(requester.buffer, responder.buffer, ATOMIC_OFFSET), 0);
}

static void outlast_a_fault_at(struct endpoint *end)
{
	uint64_t *word, before;
	int held;

	/* The first round makes the device know the pages around the holes. */
	post_cases();
	expect_cases();
	random_fill(2, requester.buffer, CASES * SIZE);
	random_fill(3, responder.buffer, CASES * SIZE);
	for (size_t i = 0; i < CASES; i++)
		evict(end->buffer + i * SIZE + cases[i].hole, PAGE);
	word = (uint64_t *)(responder.buffer + ATOMIC_OFFSET);
	before = end == &responder ? 0 : *word;
	held = hold_faults(end);
	post_cases();
	usleep(FAULT_MICROSECONDS);
	expect_no_completion(&requester.sends);
	close(held);
	expect_cases();
	CHECK_EQ(*(uint64_t *)(requester.buffer + ATOMIC_OFFSET), before);
	CHECK_EQ(*word, before + 1);
}

TEST(slow_fault_at_the_responder)
{
	uint64_t naks;

	connect_on_demand();
	naks = counter(&requester, "rcvd_rnr_err");
	outlast_a_fault_at(&responder);
	CHECK(counter(&requester, "rcvd_rnr_err") >= naks + CASES);
}

TEST(slow_fault_at_the_requester)
{
	connect_on_demand();
	outlast_a_fault_at(&requester);
}

/* Posts a WRITE, and returns once the responder has sent an RNR NAK for it. */
static int stall_responder(void)
{
	uint64_t naks;
	int held;

	connect_on_demand();
	naks = counter(&responder, "send_rnr_err");
	evict(responder.buffer, PAGE);
	held = hold_faults(&responder);
	post(1, IBV_WR_RDMA_WRITE, 8);
	WAIT_UNTIL(counter(&responder, "send_rnr_err") > naks);
	return held;
}

TEST(slow_fault_that_fails)
{
	int held = stall_responder();

	CHECK_EQ(mprotect(responder.buffer, PAGE, PROT_NONE), 0);
	close(held);
	expect_completion(&requester.sends, 1, IBV_WC_REM_ACCESS_ERR);
}

TEST(slow_fault_in_a_region_that_goes)
{
	stall_responder();
	CHECK_EQ(ibv_dereg_mr(responder.mr), 0);
	expect_completion(&requester.sends, 1, IBV_WC_REM_ACCESS_ERR);
}

/* A verb that waits for the fault cannot be killed, so this ends the fault too. */
static void *give_up(void *held)
{
	sleep(PATIENCE_SECONDS);
	close(*(int *)held);
	FAIL("it still waits for the page fault");
}

TEST(endless_fault_holds_up_no_earlier_request_and_no_teardown)
{
	struct work first, second;
	pthread_t watchdog;
	char command[100];
	static int held;

	connect_on_demand();
	post(1, IBV_WR_RDMA_WRITE, 8);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	evict(requester.buffer + PAGE, PAGE);
	held = hold_faults(&requester);
	CHECK_EQ(pthread_create(&watchdog, NULL, give_up, &held), 0);
	prepare(&first, 2, IBV_WR_RDMA_WRITE, 8);
	prepare(&second, 3, IBV_WR_RDMA_WRITE, 8);
	second.sge.addr += PAGE;
	first.wr.next = &second.wr;
	submit(&first);
	WAIT_UNTIL(readable(held));
	expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);

	CONTEXT("destroying the QP");
	CHECK_EQ(ibv_destroy_qp(requester.qp), 0);
	CONTEXT("deregistering the region");
	CHECK_EQ(ibv_dereg_mr(requester.mr), 0);
	CONTEXT("deleting the link");
	snprintf(command, sizeof(command), "rdma link delete %s", requester.site.device);
	CHECK_EQ(system(command), 0);
	CHECK(readable(held));
}
