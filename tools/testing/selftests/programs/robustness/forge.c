// SPDX-License-Identifier: GPL-2.0
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include "forge.h"

#define ROCE_PORT 4791
#define ICRC_SIZE 4

static void put(struct packet *packet, uint64_t value, int size)
{
	while (size--)
		packet->bytes[packet->size++] = value >> 8 * size;
}

void build(struct packet *packet, const struct fields *fields)
{
	enum operation operation = fields->opcode % OPERATIONS;
	enum service service = fields->opcode - operation;
	bool response = operation >= RESPONSE_FIRST && operation <= ATOMIC_ACKNOWLEDGE;
	bool atomic = ONE_OF(operation, COMPARE_SWAP, FETCH_ADD);
	unsigned int pad = -fields->payload % 4;

	packet->size = 0;
	put(packet, fields->opcode << 8 | pad << 4, 2);
	put(packet, 0xffff, 2);
	put(packet, fields->qpn, 4);
	put(packet, 1u << 31 | (fields->psn & 0xffffff), 4);
	if (service == SERVICE_UD)
		put(packet, (uint64_t)fields->qkey << 32 | SILENT_QPN, 8);
	if (service == SERVICE_XRC && !response)
		put(packet, fields->srq_number, 4);
	if (operation == FLUSH)
		put(packet, IBV_FLUSH_GLOBAL, 4);
	if (atomic || ONE_OF(operation, WRITE_FIRST, WRITE_ONLY, WRITE_ONLY_IMMEDIATE, READ_REQUEST,
			     FLUSH, ATOMIC_WRITE)) {
		put(packet, fields->address, 8);
		put(packet, fields->rkey, 4);
		put(packet, atomic ? 1 : fields->length, atomic ? 8 : 4);
	}
	if (response && operation != RESPONSE_MIDDLE)
		put(packet, fields->syndrome << 24, 4);
	if (atomic || operation == ATOMIC_ACKNOWLEDGE)
		put(packet, 0, 8);
	if (ONE_OF(operation, SEND_LAST_IMMEDIATE, SEND_ONLY_IMMEDIATE, WRITE_LAST_IMMEDIATE,
		   WRITE_ONLY_IMMEDIATE, SEND_LAST_INVALIDATE, SEND_ONLY_INVALIDATE))
		put(packet, fields->rkey, 4);
	packet->headers = packet->size;
	packet->size += fields->payload + pad;
	CHECK(packet->size <= sizeof(packet->bytes));
	memset(packet->bytes + packet->headers, 0x5a, sizeof(packet->bytes) - packet->headers);
}

static uint32_t crc32(uint32_t crc, const void *data, size_t size)
{
	static uint32_t table[256];

	for (uint32_t byte = table[255] ? 256 : 0; byte < 256; byte++) {
		table[byte] = byte;
		for (int bit = 0; bit < 8; bit++)
			table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xedb88320 : 0);
	}
	for (const uint8_t *byte = data; size--; byte++)
		crc = crc >> 8 ^ table[(uint8_t)(crc ^ *byte)];
	return crc;
}

int forge_open(union ibv_gid to)
{
	int raw = socket(is_ipv4(to) ? AF_INET : AF_INET6, SOCK_RAW, IPPROTO_RAW);

	CHECK(raw >= 0);
	return raw;
}

void forge(int socket, union ibv_gid from, union ibv_gid to, const struct packet *packet)
{
	uint16_t udp_size = sizeof(struct udphdr) + packet->size + ICRC_SIZE;
	/* The fields that the ICRC leaves out start as all ones, and most can stay so. */
	struct udphdr udp = { .source = htons(0xc001), .dest = htons(ROCE_PORT),
			      .len = htons(udp_size), .check = 0xffff };
	struct iphdr ip4 = { 5, 4, 0xff, htons(sizeof(ip4) + udp_size), htons(1), htons(IP_DF), 0xff,
			     IPPROTO_UDP, 0xffff, 0, 0 };
	struct ip6_hdr ip6 = { .ip6_ctlun.ip6_un1 = { htonl(0x6fffffff), udp.len, IPPROTO_UDP, 0xff } };
	struct sockaddr_in address4 = { .sin_family = AF_INET };
	struct sockaddr_in6 address6 = { .sin6_family = AF_INET6 };
	uint32_t crc = crc32(~0u, &(uint64_t){ ~0ull }, 8);
	struct iovec parts[] = {
		{ &ip6, sizeof(ip6) }, { &udp, sizeof(udp) },
		{ (void *)packet->bytes, packet->size }, { &crc, ICRC_SIZE },
	};
	struct msghdr message = { &address6, sizeof(address6), parts, ARRAY_SIZE(parts), NULL, 0, 0 };
	struct packet masked = *packet;

	memcpy(&ip6.ip6_src, from.raw, 16);
	memcpy(&ip6.ip6_dst, to.raw, 16);
	address6.sin6_addr = ip6.ip6_dst;
	if (is_ipv4(to)) {
		ip4.saddr = ip6.ip6_src.s6_addr32[3];
		ip4.daddr = address4.sin_addr.s_addr = ip6.ip6_dst.s6_addr32[3];
		parts[0] = (struct iovec){ &ip4, sizeof(ip4) };
		message.msg_name = &address4;
		message.msg_namelen = sizeof(address4);
	}
	masked.bytes[4] = 0xff;
	crc = crc32(crc, parts[0].iov_base, parts[0].iov_len);
	crc = crc32(crc, &udp, sizeof(udp));
	crc = htole32(~crc32(crc, masked.bytes, masked.size));
	udp.check = 0;
	CHECK(sendmsg(socket, &message, 0) > 0);
}
