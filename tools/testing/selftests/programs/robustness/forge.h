/* SPDX-License-Identifier: GPL-2.0 */
/* Packets made by hand, with valid ICRCs. */
#ifndef FORGE_H
#define FORGE_H

#include "../fixture/fixture.h"

#define BTH_SIZE 12
#define PATH_MTU 256
/* No QP of the first site has this number, so answers go nowhere. */
#define SILENT_QPN 0xabcdef

enum service { SERVICE_RC = 0x00, SERVICE_UC = 0x20, SERVICE_UD = 0x60, SERVICE_XRC = 0xa0 };

/* The low five bits of an opcode. */
enum operation {
	SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_LAST_IMMEDIATE, SEND_ONLY, SEND_ONLY_IMMEDIATE,
	WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST, WRITE_LAST_IMMEDIATE, WRITE_ONLY,
	WRITE_ONLY_IMMEDIATE, READ_REQUEST, RESPONSE_FIRST, RESPONSE_MIDDLE, RESPONSE_LAST,
	RESPONSE_ONLY, ACKNOWLEDGE, ATOMIC_ACKNOWLEDGE, COMPARE_SWAP, FETCH_ADD,
	SEND_LAST_INVALIDATE = 0x16, SEND_ONLY_INVALIDATE, FLUSH = 0x1c, ATOMIC_WRITE, OPERATIONS = 0x20,
};

#define ONE_OF(operation, ...) \
	(!!memchr((uint8_t[]){ __VA_ARGS__ }, operation, sizeof((uint8_t[]){ __VA_ARGS__ })))

struct fields {
	uint8_t opcode, syndrome;
	uint32_t qpn, psn, qkey, srq_number, rkey, length, payload;
	uint64_t address;
};

/* From the BTH to the pad. */
struct packet {
	uint8_t bytes[2 * PATH_MTU];
	size_t size, headers;
};

void build(struct packet *packet, const struct fields *fields);

/* A raw socket in the current namespace, for packets to this GID. */
int forge_open(union ibv_gid to);
void forge(int socket, union ibv_gid from, union ibv_gid to, const struct packet *packet);

#endif
