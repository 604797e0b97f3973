// SPDX-License-Identifier: GPL-2.0
/* The network stack's policies apply to a QP's packets as they would to its creator's socket. */
#include <fcntl.h>
#include <linux/bpf.h>
#include <stddef.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "../fixture/fixture.h"

#define CGROUPS "/sys/fs/cgroup"
#define MARK 77

#define SET_R0(value) { .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = (value) }
#define EXIT { .code = BPF_JMP | BPF_EXIT }

/* Moves this process into its own cgroup, and adds a program to that. */
static void confine(enum bpf_prog_type type, enum bpf_attach_type hook, struct bpf_insn *code,
		    size_t count)
{
	union bpf_attr load, attach;
	char cgroup[64];
	int members;

	snprintf(cgroup, sizeof(cgroup), CGROUPS "/%d", getpid());
	CHECK(!mkdir(cgroup, 0755) || errno == EEXIST);
	memset(&attach, 0, sizeof(attach));
	CHECK((int)(attach.target_fd = open(cgroup, O_RDONLY)) >= 0);
	CHECK((members = openat(attach.target_fd, "cgroup.procs", O_WRONLY)) >= 0);
	CHECK_EQ(write(members, "0", 1), 1);
	memset(&load, 0, sizeof(load));
	load.prog_type = type;
	load.insns = (uintptr_t)code;
	load.insn_cnt = count;
	load.license = (uintptr_t)"GPL";
	attach.attach_type = hook;
	CHECK((int)(attach.attach_bpf_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load))) >= 0);
	CHECK_EQ(syscall(SYS_bpf, BPF_PROG_ATTACH, &attach, sizeof(attach)), 0);
}

/* From now on, only those packets leave whose field at @offset has @value. */
static void pass_only(size_t offset, int value)
{
	struct bpf_insn code[] = {
		{ .code = BPF_LDX | BPF_MEM | BPF_W, .dst_reg = 2, .src_reg = 1, .off = offset },
		SET_R0(1),
		{ .code = BPF_JMP | BPF_JEQ | BPF_K, .dst_reg = 2, .imm = value, .off = 1 },
		SET_R0(0),
		EXIT,
	};

	confine(BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_EGRESS, code, ARRAY_SIZE(code));
}

static void expect_blocked_pair(void)
{
	post_receive(&responder, 1, 1024);
	post(2, IBV_WR_SEND, 8);
	expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);
	expect_no_completion(&responder.receives);
}

TEST(filter_of_the_creators_cgroup_applies)
{
	settings.type = IBV_QPT_UD;
	pass_only(offsetof(struct __sk_buff, mark), MARK);
	connect_pair();
	expect_blocked_pair();
}

TEST(cgroup_marks_the_socket)
{
	struct bpf_insn code[] = {
		SET_R0(MARK),
		{ .code = BPF_STX | BPF_MEM | BPF_W, .dst_reg = 1,
		  .off = offsetof(struct bpf_sock, mark) },
		SET_R0(1),
		EXIT,
	};

	pass_only(offsetof(struct __sk_buff, mark), MARK);
	confine(BPF_PROG_TYPE_CGROUP_SOCK, BPF_CGROUP_INET_SOCK_CREATE, code, ARRAY_SIZE(code));
	connect_pair();
	expect_working_pair();
}

TEST(service_level_is_the_priority)
{
	pass_only(offsetof(struct __sk_buff, priority), 5);
	settings.type = IBV_QPT_UC;
	settings.sl = 4;
	connect_pair();
	expect_blocked_pair();
	settings.sl = 5;
	for (settings.type = IBV_QPT_RC; settings.type <= IBV_QPT_UD; settings.type++) {
		connect_pair();
		expect_working_pair();
	}
}

/* Over IPv6. With an interface given, IPv4 takes a prohibited address to be on the link. */
TEST(routing_rule_of_the_creators_user_applies)
{
	settings.type = IBV_QPT_UD;
	CHECK_EQ(system("ip -6 rule add uidrange 65534-65534 prohibit"), 0);
	connect_pair();
	expect_working_pair();
	setfsuid(NOBODY);
	connect_pair();
	expect_blocked_pair();
}

/* Leaves a device that was added from within a cgroup whose packets are all dropped. */
TEST(link_is_added_under_a_filter)
{
	pass_only(offsetof(struct __sk_buff, mark), MARK);
	CHECK_EQ(system("rdma link delete rxe0 && rdma link add rxe0 type rxe netdev veth0"), 0);
}
