// SPDX-License-Identifier: GPL-2.0
/*
 * Early demultiplexing for a tunnel. A connected socket remembers the route of the packets that come
 * to it, so that they skip the look-up. A tunnel has many peers, so each CPU remembers a few routes.
 */

#define RDMA_RS_INPUT_ROUTE_BITS 4

/* All of a packet that a look-up depends on without policy rules. */
struct rdma_rs_input_key {
	__be32 source, destination;
	int ifindex;
	dscp_t dscp;
};

struct rdma_rs_input_route {
	struct rdma_rs_input_key key;
	struct dst_entry *dst;
	/* A slot lasts one tick, since some changes to source validation flush no routes. */
	unsigned long tick;
};

struct rdma_rs_input_routes {
	u16 port;
	struct rdma_rs_input_route slots[1 << RDMA_RS_INPUT_ROUTE_BITS];
};

struct rdma_rs_input_routes __percpu *rdma_rs_input_routes_alloc(u16 port)
{
	struct rdma_rs_input_routes __percpu *routes = alloc_percpu(struct rdma_rs_input_routes);
	int cpu;

	if (routes)
		for_each_possible_cpu(cpu)
			per_cpu_ptr(routes, cpu)->port = port;
	return routes;
}

void rdma_rs_input_routes_free(struct rdma_rs_input_routes __percpu *routes)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		struct rdma_rs_input_routes *own = per_cpu_ptr(routes, cpu);

		for (size_t i = 0; i < ARRAY_SIZE(own->slots); i++)
			dst_release(own->slots[i].dst);
	}
	free_percpu(routes);
}

static bool rdma_rs_is_plain_datagram(const struct sk_buff *skb, u16 port)
{
	const struct iphdr *ip = ip_hdr(skb);
	const struct udphdr *udp;
	struct udphdr copy;

	if (ip->protocol != IPPROTO_UDP || ip->ihl != 5 || ip_is_fragment(ip) ||
	    skb->pkt_type != PACKET_HOST || skb_dst(skb) || skb->sk || secpath_exists(skb))
		return false;
#if IS_ENABLED(CONFIG_BRIDGE_NETFILTER)
	/* A bridge calls the hook for frames that it only forwards, too. */
	if (skb_ext_exist(skb, SKB_EXT_BRIDGE_NF))
		return false;
#endif
	udp = skb_header_pointer(skb, skb_network_offset(skb) + sizeof(*ip), sizeof(copy), &copy);
	return udp && udp->dest == htons(port);
}

static void rdma_rs_input_routes_apply(struct rdma_rs_input_routes __percpu *routes,
				       struct sk_buff *skb)
{
	const struct iphdr *ip = ip_hdr(skb);
	struct net_device *dev = skb->dev;
	struct net *net = dev_net_rcu(dev);
	struct rdma_rs_input_route *slot;
	struct rdma_rs_input_key key;
	unsigned long tick = jiffies;

	/* Otherwise this CPU's slots are not ours alone, as when a queued packet is reinjected. */
	if (IS_ENABLED(CONFIG_PREEMPT_RT) || !in_softirq())
		return;
	if (!rdma_rs_is_plain_datagram(skb, this_cpu_ptr(routes)->port))
		return;
	if (fib4_has_custom_rules(net) || !READ_ONCE(net->ipv4.sysctl_ip_early_demux))
		return;

	key = (struct rdma_rs_input_key){
		.source = ip->saddr,
		.destination = ip->daddr,
		.ifindex = dev->ifindex,
		.dscp = ip4h_dscp(ip),
	};
	slot = &this_cpu_ptr(routes)->slots[hash_32((__force u32)(key.source + key.destination),
						    RDMA_RS_INPUT_ROUTE_BITS)];
	if (slot->dst && slot->tick == tick && slot->key.source == key.source &&
	    slot->key.destination == key.destination && slot->key.ifindex == key.ifindex &&
	    slot->key.dscp == key.dscp && dst_check(slot->dst, 0)) {
		skb_dst_set_noref(skb, slot->dst);
		return;
	}

	/* The stack repeats a look-up that fails, so a martian is counted twice. */
	if (ip_route_input_noref(skb, key.destination, key.source, key.dscp, dev))
		return;
	/* A route that comes without a reference is one that the stack itself shares. */
	if (skb_dst_is_noref(skb) && skb_rtable(skb)->rt_type == RTN_LOCAL &&
	    dst_hold_safe(skb_dst(skb))) {
		dst_release(slot->dst);
		*slot = (struct rdma_rs_input_route){ key, skb_dst(skb), tick };
	}
}

/*
 * A netfilter hook that gives an IPv4 datagram its route, just before the stack would look for one.
 * @priv is the namespace's routes.
 */
unsigned int rdma_rs_input_routes_hook(void *priv, struct sk_buff *skb,
				       const struct nf_hook_state *state)
{
	rdma_rs_input_routes_apply((void __percpu *)(uintptr_t)priv, skb);
	return NF_ACCEPT;
}
