// SPDX-License-Identifier: GPL-2.0
/* Ethernet frames */

bool rdma_rs_same_net(const struct sock *sk, const struct net_device *dev)
{
	return net_eq(sock_net(sk), dev_net(dev));
}

/* An empty skb for a frame of @len bytes on @dev. */
struct sk_buff *rdma_rs_alloc_frame(struct net_device *dev, unsigned int len)
{
	unsigned int headroom = LL_RESERVED_SPACE(dev);
	struct sk_buff *skb;

	if (len > KMALLOC_MAX_SIZE)
		return NULL;
	skb = alloc_skb(headroom + len + READ_ONCE(dev->needed_tailroom), GFP_ATOMIC | __GFP_NOWARN);
	if (skb) {
		skb_reserve(skb, headroom);
		skb_reset_mac_header(skb);
	}
	return skb;
}

/* Whether a switch would also send the frame back to @dev. It has an Ethernet header. */
bool rdma_rs_frame_comes_back(const struct sk_buff *skb, const struct net_device *dev)
{
	const u8 *destination = eth_hdr(skb)->h_dest;

	return is_multicast_ether_addr(destination) ||
	       ether_addr_equal_unaligned(destination, dev->dev_addr);
}

/* A socket that only counts the memory of the skbs that it owns, which may outlive the module. */
struct socket *rdma_rs_account_open(void)
{
	struct socket *socket;
	int error = sock_create_kern(&init_net, AF_INET, SOCK_DGRAM, 0, &socket);

	return error ? ERR_PTR(error) : socket;
}

int rdma_rs_account_balance(struct socket *account)
{
	return sk_wmem_alloc_get(account->sk);
}

/*
 * Consumes @skb, which has an Ethernet header, and charges it to @account. Returns whether it left,
 * which it does only if @dev is in the namespace of @sk.
 */
bool rdma_rs_frame_send(struct sk_buff *skb, struct net_device *dev, const struct sock *sk,
			struct socket *account)
{
	int depth, result;
	bool running;

	guard(rcu)();
	running = netif_running(dev);
	/* A device is down for a grace period before it moves, so this order cannot miss a move. */
	smp_rmb();
	if (!running || !rdma_rs_same_net(sk, dev)) {
		kfree_skb(skb);
		return false;
	}
	skb->dev = dev;
	skb->protocol = eth_hdr(skb)->h_proto;
	if (!eth_proto_is_802_3(skb->protocol))
		skb->protocol = htons(ETH_P_802_2);
	if (!eth_type_vlan(skb->protocol) || !vlan_get_protocol_and_depth(skb, skb->protocol, &depth))
		depth = ETH_HLEN;
	skb_set_network_header(skb, depth);
	skb_set_owner_w(skb, account->sk);
	result = dev_queue_xmit(skb);
	return !net_xmit_eval(result);
}

struct rdma_rs_frame_info {
	/* From skb->data to the Ethernet header; zero or less. */
	int start;
	/* Without a VLAN tag that the stack has taken out. */
	unsigned int len;
	__be16 tag[2];
	bool has_tag;
	/* Segmentation or a checksum has been left to hardware, or GRO has merged frames. */
	bool offloaded;
};

struct rdma_rs_frame_info rdma_rs_frame_info(const struct sk_buff *skb)
{
	return (struct rdma_rs_frame_info){
		.start = skb_mac_offset(skb),
		.len = skb->len - skb_mac_offset(skb),
		.tag = { skb->vlan_proto, htons(skb_vlan_tag_get(skb)) },
		.has_tag = skb_vlan_tag_present(skb),
		.offloaded = skb_is_gso(skb) || skb->ip_summed == CHECKSUM_PARTIAL,
	};
}

/* Returns a list of the frames that a received @skb stands for, or NULL. */
struct sk_buff *rdma_rs_frame_segment(struct sk_buff *skb)
{
	struct sk_buff *segments = NULL;

	skb = skb_clone(skb, GFP_ATOMIC | __GFP_NOWARN);
	if (!skb)
		return NULL;
	__skb_push(skb, -skb_mac_offset(skb));
	if (!skb_is_gso(skb))
		return skb;
	/* Segmentation may write to the headers, and the stack may still get the original. */
	if (!skb_unclone(skb, GFP_ATOMIC | __GFP_NOWARN))
		segments = __skb_gso_segment(skb, NETIF_F_SG, false);
	consume_skb(skb);
	return IS_ERR(segments) ? NULL : segments;
}

/* Takes @skb off the front of its list, and returns the rest. */
struct sk_buff *rdma_rs_skb_list_next(struct sk_buff *skb)
{
	struct sk_buff *next = skb->next;

	skb_mark_not_on_list(skb);
	return next;
}

int rdma_rs_frame_finish_checksum(struct sk_buff *skb)
{
	return skb->ip_summed == CHECKSUM_PARTIAL ? skb_csum_hwoffload_help(skb, 0) : 0;
}

/* Under the RTNL lock: has @ops see all frames that reach @dev, after those of tc and nftables. */
int rdma_rs_tap_open(struct net_device *dev, struct nf_hook_ops *ops)
{
#ifdef CONFIG_NETFILTER_INGRESS
	int error;

	if (dev->reg_state != NETREG_REGISTERED)
		return -ENODEV;
	ops->dev = dev;
	ops->pf = NFPROTO_NETDEV;
	ops->hooknum = NF_NETDEV_INGRESS;
	ops->priority = INT_MAX;
	error = dev_set_promiscuity(dev, 1);
	if (error)
		return error;
	error = nf_register_net_hook(dev_net(dev), ops);
	if (error)
		dev_set_promiscuity(dev, -1);
	return error;
#else
	return -EOPNOTSUPP;
#endif
}

/* Under the RTNL lock. The hooks are the device's own, and go with it into another namespace. */
void rdma_rs_tap_close(struct net_device *dev, struct nf_hook_ops *ops)
{
#ifdef CONFIG_NETFILTER_INGRESS
	nf_unregister_net_hook(dev_net(dev), ops);
	if (dev->reg_state == NETREG_REGISTERED)
		dev_set_promiscuity(dev, -1);
#endif
}
