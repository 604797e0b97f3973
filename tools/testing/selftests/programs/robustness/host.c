// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netlink/msg.h>
#include <netlink/route/addr.h>
#include <netlink/route/link/macvlan.h>
#include <netlink/route/neighbour.h>
#include <rdma/rdma_netlink.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "host.h"

#define CHECK_NL(call)                                                                     \
	do {                                                                               \
		int result_ = (call);                                                      \
		if (result_ < 0)                                                           \
			FAIL("%s: %s", #call, nl_geterror(result_));                       \
	} while (0)

static struct nl_sock *open_netlink(int protocol)
{
	struct nl_sock *socket = nl_socket_alloc();

	CHECK(socket);
	CHECK_NL(nl_connect(socket, protocol));
	return socket;
}

void host_add_namespace(struct host *host)
{
	int home = open("/proc/self/ns/net", O_RDONLY);

	CHECK(home >= 0 && !unshare(CLONE_NEWNET));
	host->route = open_netlink(NETLINK_ROUTE);
	host->rdma = open_netlink(NETLINK_RDMA);
	CHECK(!setns(home, CLONE_NEWNET));
	close(home);
}

static struct rtnl_link *get_netdev(const struct host *host)
{
	struct rtnl_link *netdev;

	CHECK_NL(rtnl_link_get_kernel(host->route, 0, host->name, &netdev));
	return netdev;
}

static struct nl_addr *ip_address(uint8_t number)
{
	return nl_addr_build(AF_INET, (uint8_t[]){ 10, 0, 1, number }, 4);
}

static struct nl_addr *ethernet_address(uint8_t number)
{
	return nl_addr_build(AF_LLC, (uint8_t[]){ 2, 0, 0, 0, 1, number }, 6);
}

/* The RDMA core can miss a quick answer to ARP, and then waits for a second. */
static void add_neighbour(struct host *host)
{
	struct nl_addr *ip = ip_address(host->peer), *ethernet = ethernet_address(host->peer);
	struct rtnl_link *netdev = get_netdev(host);
	struct rtnl_neigh *neighbour = rtnl_neigh_alloc();

	CHECK(ip && ethernet && neighbour);
	rtnl_neigh_set_ifindex(neighbour, rtnl_link_get_ifindex(netdev));
	rtnl_neigh_set_lladdr(neighbour, ethernet);
	rtnl_neigh_set_state(neighbour, NUD_PERMANENT);
	CHECK_NL(rtnl_neigh_set_dst(neighbour, ip));
	CHECK_NL(rtnl_neigh_add(host->route, neighbour, NLM_F_CREATE | NLM_F_REPLACE));
	rtnl_neigh_put(neighbour);
	rtnl_link_put(netdev);
	nl_addr_put(ethernet);
	nl_addr_put(ip);
}

static void add_address(struct host *host)
{
	struct nl_addr *ip = ip_address(host->number);
	struct rtnl_link *netdev = get_netdev(host);
	struct rtnl_addr *address = rtnl_addr_alloc();

	CHECK(ip && address);
	nl_addr_set_prefixlen(ip, 24);
	rtnl_addr_set_link(address, netdev);
	CHECK_NL(rtnl_addr_set_local(address, ip));
	CHECK_NL(rtnl_addr_add(host->route, address, 0));
	rtnl_addr_put(address);
	rtnl_link_put(netdev);
	nl_addr_put(ip);
}

void host_add_netdev(struct host *host, const char *wire)
{
	struct nl_addr *ethernet = ethernet_address(host->number);
	int namespace = ioctl(nl_socket_get_fd(host->route), SIOCGSKNS);
	struct rtnl_link *netdev = rtnl_link_macvlan_alloc();
	struct nl_sock *home = open_netlink(NETLINK_ROUTE);

	CHECK(ethernet && netdev && namespace >= 0);
	rtnl_link_set_name(netdev, host->name);
	rtnl_link_set_addr(netdev, ethernet);
	rtnl_link_set_link(netdev, if_nametoindex(wire));
	rtnl_link_set_ns_fd(netdev, namespace);
	rtnl_link_set_flags(netdev, IFF_UP);
	CHECK_NL(rtnl_link_macvlan_set_mode(netdev, rtnl_link_macvlan_str2mode("bridge")));
	CHECK_NL(rtnl_link_add(home, netdev, NLM_F_CREATE | NLM_F_EXCL));
	nl_socket_free(home);
	rtnl_link_put(netdev);
	close(namespace);
	nl_addr_put(ethernet);
	add_address(host);
	add_neighbour(host);
}

void host_set_netdev(struct host *host, bool up)
{
	struct rtnl_link *netdev = get_netdev(host), *change = rtnl_link_alloc();

	CHECK(change);
	(up ? rtnl_link_set_flags : rtnl_link_unset_flags)(change, IFF_UP);
	CHECK_NL(rtnl_link_change(host->route, netdev, change, 0));
	rtnl_link_put(change);
	rtnl_link_put(netdev);
	if (up)
		add_neighbour(host);
}

static struct nl_msg *rdma_request(int command)
{
	struct nl_msg *request = nlmsg_alloc_simple(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), 0);

	CHECK(request);
	return request;
}

static int keep_errno(struct sockaddr_nl *from, struct nlmsgerr *message, void *error)
{
	(void)from;
	*(int *)error = -message->error;
	return NL_SKIP;
}

/* Returns the kernel's errno, which libnl would blur. */
static int try_add_device(struct host *host)
{
	struct nl_msg *request = rdma_request(RDMA_NLDEV_CMD_NEWLINK);
	static int error;

	CHECK_NL(nla_put_string(request, RDMA_NLDEV_ATTR_DEV_NAME, host->name));
	CHECK_NL(nla_put_string(request, RDMA_NLDEV_ATTR_LINK_TYPE, "rxe"));
	CHECK_NL(nla_put_string(request, RDMA_NLDEV_ATTR_NDEV_NAME, host->name));
	CHECK_NL(nl_socket_modify_err_cb(host->rdma, NL_CB_CUSTOM, keep_errno, &error));
	error = 0;
	CHECK_NL(nl_send_sync(host->rdma, request));
	return error;
}

void host_add_device(struct host *host)
{
	int error;

	WAIT_UNTIL((error = try_add_device(host)) != ENFILE || !host->name_lingers);
	CHECK_EQ(error, 0);
	host->name_lingers = false;
}

void host_delete_device(struct host *host)
{
	struct nl_msg *request = rdma_request(RDMA_NLDEV_CMD_DELLINK);
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct nl_sock *home = open_netlink(NETLINK_RDMA);

	CHECK(devices);
	for (struct ibv_device **device = devices; *device; device++)
		if (!strcmp(ibv_get_device_name(*device), host->name))
			CHECK_NL(nla_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX,
					     ibv_get_device_index(*device)));
	ibv_free_device_list(devices);
	CHECK_NL(nl_send_sync(home, request));
	nl_socket_free(home);
	CHECK(!host_has_device(host));
}

bool host_has_device(const struct host *host)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s", host->name);
	return !access(path, F_OK);
}

/* Naps first, or looking would take the CPU from the kernel's work. */
static bool device_has_gone(const struct host *host)
{
	usleep(20000);
	return !host_has_device(host);
}

void host_delete_netdev(struct host *host)
{
	struct rtnl_link *netdev = get_netdev(host);

	CHECK_NL(rtnl_link_delete(host->route, netdev));
	rtnl_link_put(netdev);
	WAIT_UNTIL(device_has_gone(host));
	host->name_lingers = true;
}

void host_delete_namespace(struct host *host)
{
	nl_socket_free(host->route);
	nl_socket_free(host->rdma);
	WAIT_UNTIL(device_has_gone(host));
	host->name_lingers = true;
}

/* Returns -1 while there is none. */
static int find_gid(const struct host *host)
{
	char path[96], wanted[16], gid[64];

	snprintf(wanted, sizeof(wanted), "ffff:0a00:01%02x", host->number);
	/* The default GID and the link-local one may come first. */
	for (int index = 0; index < 4; index++) {
		FILE *file;
		bool found;

		snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/1/gids/%d", host->name,
			 index);
		CHECK(file = fopen(path, "r"));
		found = fgets(gid, sizeof(gid), file) && strstr(gid, wanted);
		fclose(file);
		if (found)
			return index;
	}
	return -1;
}

struct site host_site(const struct host *host)
{
	struct site site = { .device = host->name };

	WAIT_UNTIL((site.gid_index = find_gid(host)) >= 0);
	return site;
}
