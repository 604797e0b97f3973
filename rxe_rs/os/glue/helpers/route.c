// SPDX-License-Identifier: GPL-2.0
/* Routes and neighbours */

FORWARD(struct neighbour *, dst_neigh_lookup, (const struct dst_entry *dst, const void *address),
	(dst, address))
FORWARD_VOID(skb_dst_set_noref, (struct sk_buff *skb, struct dst_entry *dst), (skb, dst))
FORWARD(struct rt6_info *, dst_rt6_info, (struct dst_entry *dst), (dst))
FORWARD(u32, rt6_get_cookie, (struct rt6_info *route), (route))
FORWARD(int, net_xmit_eval, (int result), (result))

struct rdma_rs_flow {
	u8 source[16] __aligned(4);
	u8 destination[16] __aligned(4);
	int ifindex;
	u16 source_port, destination_port;
	u8 traffic_class;
};

/* The result, or an error pointer: a route starts with its dst_entry. */
struct dst_entry *rdma_rs_route_output4(struct sock *sk, const struct rdma_rs_flow *flow)
{
	struct flowi4 fl4;

	flowi4_init_output(&fl4, flow->ifindex, READ_ONCE(sk->sk_mark), flow->traffic_class,
			   RT_SCOPE_UNIVERSE, IPPROTO_UDP, 0, *(__be32 *)&flow->destination[12],
			   *(__be32 *)&flow->source[12], htons(flow->destination_port),
			   htons(flow->source_port), sk_uid(sk));
	security_sk_classify_flow(sk, flowi4_to_flowi_common(&fl4));
	return (struct dst_entry *)ip_route_output_flow(sock_net(sk), &fl4, sk);
}

#ifdef CONFIG_IPV6
bool rdma_rs_sk_is_ipv6(const struct sock *sk)
{
	return sk->sk_family == AF_INET6;
}

struct dst_entry *rdma_rs_route_output6(struct sock *sk, const struct rdma_rs_flow *flow)
{
	struct flowi6 fl6 = {
		.flowi6_oif = flow->ifindex,
		.flowi6_mark = READ_ONCE(sk->sk_mark),
		.flowi6_uid = sk_uid(sk),
		.flowi6_proto = IPPROTO_UDP,
		.flowlabel = ip6_make_flowinfo(flow->traffic_class, 0),
		.saddr = *(struct in6_addr *)flow->source,
		.daddr = *(struct in6_addr *)flow->destination,
		.fl6_sport = htons(flow->source_port),
		.fl6_dport = htons(flow->destination_port),
	};

	security_sk_classify_flow(sk, flowi6_to_flowi_common(&fl6));
	return ip6_dst_lookup_flow(sock_net(sk), sk, &fl6, NULL);
}
#endif

const netdev_features_t RDMA_RS_F_SG = NETIF_F_SG;
const netdev_features_t RDMA_RS_F_GSO_UDP_L4 = NETIF_F_GSO_UDP_L4;
const netdev_features_t RDMA_RS_F_TSO_MANGLEID = NETIF_F_TSO_MANGLEID;

struct rdma_rs_route_state {
	netdev_features_t features;
	u16 gso_max_segs;
	bool is_hardware;
	bool valid;
};

/* dst_check(), and what the route's device can do. */
struct rdma_rs_route_state rdma_rs_dst_check(struct dst_entry *dst, u32 cookie)
{
	guard(rcu)();
	const struct net_device *dev = dst_dev_rcu(dst);

	return (struct rdma_rs_route_state) {
		.features = READ_ONCE(dev->features),
		.gso_max_segs = READ_ONCE(dev->gso_max_segs),
		.is_hardware = dev->dev.parent,
		.valid = dst_check(dst, cookie),
	};
}

bool rdma_rs_dst_is_xfrm_queue(const struct dst_entry *dst)
{
	return dst->flags & DST_XFRM_QUEUE;
}

bool rdma_rs_neigh_release_was_valid(struct neighbour *neighbour)
{
	bool valid = READ_ONCE(neighbour->nud_state) & NUD_VALID;

	neigh_release(neighbour);
	return valid;
}
