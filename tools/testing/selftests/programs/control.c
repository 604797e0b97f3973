// SPDX-License-Identifier: GPL-2.0
#include <arpa/inet.h>
#include <netinet/tcp.h>

#include "check.h"
#include "control.h"

#define PORT 18600

static const int on = 1;
static int connection;

static bool try_connect(const struct sockaddr_in *address)
{
	connection = socket(AF_INET, SOCK_STREAM, 0);
	if (!connect(connection, (const struct sockaddr *)address, sizeof(*address)))
		return true;
	close(connection);
	usleep(10000);
	return false;
}

void control_open(const char *server)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(PORT) };

	if (server) {
		CHECK(inet_pton(AF_INET, server, &address.sin_addr));
		WAIT_UNTIL(try_connect(&address));
	} else {
		int listener = socket(AF_INET, SOCK_STREAM, 0);

		CHECK(!setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
		CHECK(!bind(listener, (struct sockaddr *)&address, sizeof(address)));
		CHECK(!listen(listener, 1));
		CHECK((connection = accept(listener, NULL, NULL)) >= 0);
		close(listener);
	}
	CHECK(!setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
}

void control_exchange(const void *mine, void *theirs, size_t size)
{
	if (send(connection, mine, size, MSG_NOSIGNAL) != (ssize_t)size ||
	    recv(connection, theirs, size, MSG_WAITALL) != (ssize_t)size)
		FAIL("the other end has gone");
}

void control_barrier(void)
{
	char token = 0;

	control_exchange(&token, &token, 1);
}
