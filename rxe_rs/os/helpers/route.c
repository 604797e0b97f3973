// SPDX-License-Identifier: GPL-2.0
/* Routes */

struct rdma_rs_flow {
	u8 source[16] __aligned(4);
	u8 destination[16] __aligned(4);
	int ifindex;
	u16 source_port, destination_port;
	u8 traffic_class;
};

struct dst_entry *rdma_rs_route_lookup(struct sock *sk, const struct rdma_rs_flow *flow,
				       u32 *cookie)
{
	const struct in6_addr *source = (void *)flow->source;
	const struct in6_addr *destination = (void *)flow->destination;

	if (sk->sk_family == AF_INET) {
		struct flowi4 fl4 = {
			.flowi4_oif = flow->ifindex,
			.flowi4_proto = IPPROTO_UDP,
			.flowi4_dscp = inet_dsfield_to_dscp(flow->traffic_class),
			.saddr = source->s6_addr32[3],
			.daddr = destination->s6_addr32[3],
			.fl4_sport = htons(flow->source_port),
			.fl4_dport = htons(flow->destination_port),
		};
		struct rtable *rt = ip_route_output_key(sock_net(sk), &fl4);

		*cookie = 0;
		return IS_ERR(rt) ? ERR_CAST(rt) : &rt->dst;
	}
#if IS_ENABLED(CONFIG_IPV6)
	struct flowi6 fl6 = {
		.flowi6_oif = flow->ifindex,
		.flowi6_proto = IPPROTO_UDP,
		.flowlabel = ip6_make_flowinfo(flow->traffic_class, 0),
		.saddr = *source,
		.daddr = *destination,
		.fl6_sport = htons(flow->source_port),
		.fl6_dport = htons(flow->destination_port),
	};
	struct dst_entry *dst = ip6_dst_lookup_flow(sock_net(sk), sk, &fl6, NULL);

	if (!IS_ERR(dst))
		*cookie = rt6_get_cookie(dst_rt6_info(dst));
	return dst;
#else
	return ERR_PTR(-EAFNOSUPPORT);
#endif
}

struct rdma_rs_route_state {
	bool valid;
	/* Its device takes fragments, and segmentation is not forbidden. */
	bool takes_batches;
};

struct rdma_rs_route_state rdma_rs_dst_check(struct dst_entry *dst, u32 cookie)
{
	struct rdma_rs_route_state state;
	const struct net_device *dev;

	/*
	 * The checks of IPv6 and IPsec routes look at the device too. Unlike rcu_read_lock(), this
	 * is no function call.
	 */
	rcu_read_lock_sched();
	state.valid = dst_check(dst, cookie);
	dev = dst_dev(dst);
	state.takes_batches = (READ_ONCE(dev->features) & NETIF_F_SG) &&
			      READ_ONCE(dev->gso_max_segs) > 1;
	rcu_read_unlock_sched();
	return state;
}

void rdma_rs_dst_release(struct dst_entry *dst)
{
	dst_release(dst);
}
