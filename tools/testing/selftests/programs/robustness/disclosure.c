// SPDX-License-Identifier: GPL-2.0
/* No bytes of the kernel or of another program reach a packet, a ring or a response. */
#include <linux/if_ether.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "victim.h"
#include "recipes.h"
#include "stream.h"

#define SECRET 0xa5
#define OWN 0x11

static unsigned int responses_checked, rings_checked;

/* The guest's linear map and vmalloc space, with five or four levels; the kernel and its modules. */
static bool is_kernel_address(uint64_t word)
{
	return word >> 40 == 0xff1100 || word >> 40 == 0xffa000 || word >> 40 == 0xffff88 ||
	       word >> 40 == 0xffffc9 || (word >= 0xffffffff81000000 && word < 0xffffffffc1000000);
}

static void expect_no_foreign_words(const void *start, size_t size)
{
	for (size_t at = 0; at + 8 <= size; at += 8) {
		uint64_t word;

		memcpy(&word, start + at, 8);
		if (is_kernel_address(word) || word == SECRET * 0x0101010101010101ull)
			FAIL("%#lx at offset %zu", word, at);
	}
}

/* Takes the place of the C library's, to see every response that libibverbs gets. */
int ioctl(int fd, unsigned long request, ...)
{
	struct ib_uverbs_ioctl_hdr *command;
	va_list arguments;
	int result;

	va_start(arguments, request);
	command = va_arg(arguments, void *);
	va_end(arguments);
	result = syscall(SYS_ioctl, fd, request, command);
	if (result || request != RDMA_VERBS_IOCTL || !responses_checked)
		return result;
	for (struct ib_uverbs_attr *attr = command->attrs; attr < command->attrs + command->num_attrs;
	     attr++) {
		if (attr->flags & UVERBS_ATTR_F_VALID_OUTPUT) {
			expect_no_foreign_words((void *)attr->data, attr->len);
			responses_checked++;
		}
	}
	return result;
}

static void for_each_ring(void (*visit)(void *start, size_t size))
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long start, end;
	char line[512];

	CHECK(maps);
	while (fgets(line, sizeof(line), maps))
		if (strstr(line, "/infiniband/uverbs") && sscanf(line, "%lx-%lx", &start, &end) == 2)
			visit((void *)start, end - start);
	fclose(maps);
}

static void fill_with_secret(void *start, size_t size)
{
	memset(start, SECRET, size);
}

static void check_ring(void *start, size_t size)
{
	expect_no_foreign_words(start, size);
	rings_checked++;
}

TEST(rings_and_responses_hold_nothing_foreign)
{
	static struct stream streams[TRANSPORTS];
	struct ibv_device_attr_ex device;
	struct ibv_port_attr port;

	/* The next rings are likely to get these pages. */
	settings.depth = settings.cq_size = 4000;
	connect_pair();
	for_each_ring(fill_with_secret);
	close_pair();

	responses_checked = 1;
	settings = default_settings;
	recipes_open();
	for (const struct recipe *recipe = recipes; recipe->name; recipe++) {
		CONTEXT("%s", recipe->name);
		CHECK(recipe->make());
	}
	CONTEXT("queries and traffic");
	CHECK_EQ(ibv_query_device_ex(responder.context, NULL, &device), 0);
	CHECK_EQ(ibv_query_port(responder.context, 1, &port), 0);
	query(&responder);
	for (int i = 0; i < TRANSPORTS; i++)
		stream_open(&streams[i], i, i);
	streams_run(streams, TRANSPORTS, 2);
	for (int i = 0; i < TRANSPORTS; i++)
		move_to(&streams[i].from, IBV_QPS_ERR);
	for_each_ring(check_ring);
	CHECK(responses_checked > 100 && rings_checked > 50);
}

/* Returns the length from the BTH to the pad. */
static size_t capture_next(int capture, uint32_t qpn, uint8_t *transport, size_t room)
{
	for (;;) {
		uint8_t bytes[2048];
		ssize_t size = recv(capture, bytes, sizeof(bytes), 0);
		size_t start = (bytes[0] >> 4 == 4 ? 20 : 40) + 8;
		uint32_t destination;

		CHECK(size > 0);
		memcpy(&destination, bytes + start + 4, 4);
		if ((size_t)size >= start + BTH_SIZE + 4 && (ntohl(destination) & 0xffffff) == qpn) {
			CHECK(size - start - 4 <= room);
			memcpy(transport, bytes + start, size - start - 4);
			return size - start - 4;
		}
	}
}

/* Packets are built in recycled pages, which here have just carried another program's data. */
TEST(packets_hold_nothing_foreign)
{
	struct sockaddr_ll link = { AF_PACKET, htons(ETH_P_ALL), if_nametoindex("veth0"), 0, 0, 0, {} };
	struct target victim;
	int raw;

	connect_pair();
	memset(responder.buffer, SECRET, settings.buffer_size);
	victim_open(&victim, RC);
	raw = forge_open(victim.end.self.gid);
	for (uint32_t size = PATH_MTU - 40; size <= PATH_MTU; size += size < PATH_MTU - 8 ? 5 : 1) {
		struct fields fields = plausible(&victim, READ_REQUEST);
		struct packet packet, expected = { .bytes = { RESPONSE_ONLY, 0, 0xff, 0xff } };
		const size_t msn = BTH_SIZE + 1, payload = BTH_SIZE + 4;
		int capture;

		CONTEXT("%u bytes", size);
		post(1, IBV_WR_RDMA_READ, 60000);
		expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
		victim_revive(&victim);
		memset(victim.end.buffer + REGION_SIZE, OWN, size);
		memset(victim.end.buffer + REGION_SIZE + size, SECRET, 8);
		CHECK((capture = socket(AF_PACKET, SOCK_DGRAM, 0)) >= 0);
		CHECK(!bind(capture, (struct sockaddr *)&link, sizeof(link)));
		fields.length = size;
		build(&packet, &fields);
		forge(raw, victim.end.peer.gid, victim.end.self.gid, &packet);
		packet.size = capture_next(capture, victim.end.peer.qpn, packet.bytes,
					   sizeof(packet.bytes));
		close(capture);

		expected.bytes[1] = 0x40 | -size % 4 << 4; /* MigReq and the pad. */
		*(uint32_t *)(expected.bytes + 4) = htonl(victim.end.peer.qpn);
		*(uint32_t *)(expected.bytes + 8) = htonl(fields.psn);
		expected.bytes[BTH_SIZE] = 0x1f; /* An ACK without credits. */
		expected.bytes[msn + 2] = 1;
		memset(expected.bytes + payload, OWN, size);
		CHECK_EQ(packet.size, payload + size + -size % 4);
		for (size_t at = 0; at < packet.size; at++)
			CHECK_EQ(packet.bytes[at], expected.bytes[at]);
	}
}
