/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A namespace with a netdev and a device, made and unmade by system calls. On the debug kernel,
 * starting `ip` and `rdma` takes much longer than what they do.
 */
#ifndef HOST_H
#define HOST_H

#include "../endpoint.h"

struct host {
	/* Of the netdev and of the device. */
	const char *name;
	/* The last byte of its Ethernet and IPv4 addresses, and of its peer's. */
	uint8_t number, peer;
	/* These two are all that keeps the namespace alive. */
	struct nl_sock *route, *rdma;
	/* The core removes the device in the background, and frees its name last, without a sign. */
	bool name_lingers;
};

/* Each netdev is a macvlan on @wire, a netdev of the caller's namespace, so one can go alone. */
void host_add_namespace(struct host *host);
void host_add_netdev(struct host *host, const char *wire);
void host_set_netdev(struct host *host, bool up);
void host_add_device(struct host *host);

/* Each returns when the device has gone. */
void host_delete_device(struct host *host);
void host_delete_netdev(struct host *host);
void host_delete_namespace(struct host *host);

/* Waits for the GID of the host's address. */
struct site host_site(const struct host *host);
bool host_has_device(const struct host *host);

#endif
