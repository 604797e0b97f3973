// SPDX-License-Identifier: GPL-2.0
/* One initiator reaches the SRQs of four processes through one target QP. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "../random.h"
#include "../fixture/inbox.h"

#define PROCESSES 4
/* Each round has a message for each process. Process 0, which made the target, leaves halfway. */
#define ROUNDS 60
#define SLOT 16384
#define WINDOW 16

static struct board {
	struct address initiator, target;
	uint32_t srqs[PROCESSES];
	atomic_int initiator_known, target_known, ready, may_exit[PROCESSES];
} *board;

static int domain_file;

static uint64_t message_id(int process, int round)
{
	return round * PROCESSES + process;
}

/* Three packets or more. */
static uint32_t make_message(uint64_t id, uint8_t *bytes)
{
	uint64_t state = id;
	uint32_t size = 2049 + random_below(&state, SLOT - 2049);

	random_fill(id, bytes, size);
	return size;
}

static void join_target(struct ibv_xrcd *domain)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.xrcd = domain,
		.qp_type = IBV_QPT_XRC_RECV,
	};

	WAIT_UNTIL(board->target_known);
	attr.qp_num = board->target.qpn;
	CHECK(ibv_open_qp(domain->context, &attr));
}

static void receive_messages(int process)
{
	static uint8_t expected[SLOT];
	struct ibv_xrcd *domain;
	struct inbox inbox;

	CONTEXT("process %d", process);
	endpoint_open(&responder, sites[1], &settings);
	domain = open_domain(responder.context, domain_file);
	if (process == 0) {
		become_target(&responder, domain);
		WAIT_UNTIL(board->initiator_known);
		endpoint_connect(&responder, board->initiator);
		board->target = responder.self;
		board->target_known = true;
	} else {
		join_target(domain);
	}
	inbox_open(&inbox, domain);
	for (int slot = 0; slot < INBOX_DEPTH; slot++)
		inbox_offer(&inbox, slot, slot * SLOT, SLOT);
	board->srqs[process] = inbox.number;
	board->ready++;

	for (int round = 0; round < (process ? ROUNDS : ROUNDS / 2); round++) {
		uint32_t size = make_message(message_id(process, round), expected);
		int slot = round % INBOX_DEPTH;
		struct ibv_wc wc = expect_completion(&inbox.queue, slot, IBV_WC_SUCCESS);

		CHECK_EQ(wc.byte_len, size);
		CHECK_EQ(wc.qp_num, board->target.qpn);
		CHECK(!memcmp(inbox.buffer + slot * SLOT, expected, size));
		inbox_offer(&inbox, slot, slot * SLOT, SLOT);
	}
	WAIT_UNTIL(board->may_exit[process]);
	CHECK(!queue_poll(&inbox.queue, &(struct ibv_wc){}));
}

static uint64_t posted, completed;

static void complete_up_to(uint64_t count)
{
	while (completed < count)
		expect_completion(&requester.sends, completed++, IBV_WC_SUCCESS);
}

static void send_message(int process, int round)
{
	uint32_t offset = posted % WINDOW * SLOT;
	struct work work;

	if (posted >= WINDOW)
		complete_up_to(posted - WINDOW + 1);
	prepare(&work, posted++, IBV_WR_SEND,
		make_message(message_id(process, round), requester.buffer + offset));
	work.sge.addr += offset;
	work.wr.qp_type.xrc.remote_srqn = board->srqs[process];
	submit(&work);
}

static void dismiss(int process, pid_t pid)
{
	int status;

	board->may_exit[process] = true;
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	CHECK_EQ(status, 0);
}

TEST(four_processes_share_a_target)
{
	pid_t pids[PROCESSES];
	uint64_t last_for_maker = 0;

	settings.timeout = 14;
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(board != MAP_FAILED);
	CHECK((domain_file = memfd_create("xrcd", 0)) >= 0);
	for (int process = 0; process < PROCESSES; process++) {
		CHECK((pids[process] = fork()) >= 0);
		if (!pids[process]) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			receive_messages(process);
			_exit(0); /* The kernel cleans up, as after a crash. */
		}
	}
	endpoint_open(&requester, sites[0], &settings);
	become_initiator(&requester);
	board->initiator = requester.self;
	board->initiator_known = true;
	WAIT_UNTIL(board->ready == PROCESSES);
	endpoint_connect(&requester, board->target);

	for (int round = 0; round < ROUNDS; round++) {
		for (int process = round >= ROUNDS / 2; process < PROCESSES; process++) {
			send_message(process, round);
			if (process == 0)
				last_for_maker = posted;
		}
		/* Messages to the others are on their way meanwhile. */
		if (round == ROUNDS / 2 + 2) {
			complete_up_to(last_for_maker);
			dismiss(0, pids[0]);
		}
	}
	complete_up_to(posted);
	for (int process = 1; process < PROCESSES; process++)
		dismiss(process, pids[process]);

	/* The target went with its last user. If it were there, it would refuse the SRQ. */
	send_message(1, 0);
	expect_completion(&requester.sends, completed, IBV_WC_RETRY_EXC_ERR);
}
