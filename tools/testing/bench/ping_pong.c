// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: ping_pong tcp|udp SIZE CLIENT_NETNS SERVER_NETNS SERVER_ADDRESS
 *
 * Prints the median one-way latency in microseconds. Like perftest, both ends poll, each on its CPU.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>

#include "bench.h"

char check_context[256];
static size_t size, rounds;

static int socket_in(const char *namespace, int type)
{
	int fd;

	CHECK_EQ(setns(open(namespace, O_RDONLY), CLONE_NEWNET), 0);
	CHECK((fd = socket(AF_INET, type, 0)) >= 0);
	if (type == SOCK_STREAM)
		CHECK_EQ(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)), 0);
	return fd;
}

static char *settle_on(int cpu)
{
	char *buffer = calloc(1, size);
	cpu_set_t set = {};

	CPU_SET(cpu, &set);
	CHECK(buffer && !sched_setaffinity(0, sizeof(set), &set));
	return buffer;
}

static void receive_message(int fd, char *buffer)
{
	for (size_t done = 0; done < size;) {
		ssize_t len = recv(fd, buffer + done, size - done, MSG_DONTWAIT);

		CHECK(len > 0 || (len < 0 && errno == EAGAIN));
		done += len > 0 ? len : 0;
	}
}

static void *echo(void *argument)
{
	char *buffer = settle_on(1);
	int fd = *(int *)argument;

	for (size_t round = 0; round < rounds; round++) {
		receive_message(fd, buffer);
		CHECK_EQ(send(fd, buffer, size, 0), size);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	socklen_t len = sizeof(address);
	static double times[2000];
	int type, client, server;
	pthread_t thread;
	char *buffer;

	CHECK(argc == 6 && inet_pton(AF_INET, argv[5], &address.sin_addr));
	type = strcmp(argv[1], "udp") ? SOCK_STREAM : SOCK_DGRAM;
	size = atol(argv[2]);
	rounds = size > 8192 ? 100 : ARRAY_SIZE(times);
	client = socket_in(argv[3], type);
	server = socket_in(argv[4], type);
	CHECK(!bind(server, &address, len) && !getsockname(server, &address, &len));
	CHECK(type == SOCK_DGRAM || !listen(server, 1));
	CHECK_EQ(connect(client, &address, len), 0);
	if (type == SOCK_DGRAM)
		CHECK(!getsockname(client, &address, &len) && !connect(server, &address, len));
	else
		CHECK((server = accept(server, NULL, NULL)) >= 0);

	CHECK_EQ(pthread_create(&thread, NULL, echo, &server), 0);
	buffer = settle_on(0);
	for (size_t round = 0; round < rounds; round++) {
		double start = now();

		CHECK_EQ(send(client, buffer, size, 0), size);
		receive_message(client, buffer);
		times[round] = now() - start;
	}
	print_one_way(times, rounds);
	return 0;
}
