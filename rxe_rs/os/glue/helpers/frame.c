// SPDX-License-Identifier: GPL-2.0
/* Allocates, sends and segments the Ethernet frames of raw packet QPs. */

FORWARD(struct sk_buff *, alloc_skb, (unsigned int size, gfp_t flags), (size, flags))
FORWARD_VOID(skb_reset_mac_header, (struct sk_buff *skb), (skb))

bool rdma_rs_same_net(const struct sock *sk, const struct net_device *dev)
{
	return net_eq(sock_net(sk), dev_net(dev));
}

/* Consumes @skb. Returns 0 unless it was dropped. */
int rdma_rs_dev_queue_xmit(struct sk_buff *skb, struct net_device *dev, u16 protocol,
			   int network_offset)
{
	int result;

	skb->dev = dev;
	skb->protocol = htons(protocol);
	skb_set_network_header(skb, network_offset);
	result = dev_queue_xmit(skb);
	return net_xmit_eval(result);
}

/* Takes @skb off the front of its list, and returns the rest. */
struct sk_buff *rdma_rs_skb_list_next(struct sk_buff *skb)
{
	struct sk_buff *next = skb->next;

	skb_mark_not_on_list(skb);
	return next;
}
