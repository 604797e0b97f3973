// SPDX-License-Identifier: GPL-2.0
/* Allocates, fills, sends, inspects and frees socket buffers. */

FORWARD_VOID(skb_queue_head_init, (struct sk_buff_head *queue), (queue))
FORWARD_VOID(skb_reserve, (struct sk_buff *skb, int len), (skb, len))
FORWARD_VOID(get_page, (struct page *page), (page))
FORWARD_VOID(dev_consume_skb_any, (struct sk_buff *skb), (skb))
FORWARD(int, skb_unclone, (struct sk_buff *skb, gfp_t flags), (skb, flags))
FORWARD(void *, skb_frag_address, (const skb_frag_t *frag), (frag))

bool rdma_rs_in_softirq_not_hardirq(void)
{
	return in_softirq() && !in_hardirq();
}

/* What a head takes beyond its data, and what its size must be a multiple of. */
const size_t RDMA_RS_SKB_HEAD_OVERHEAD = SKB_DATA_ALIGN(sizeof(struct skb_shared_info));
const size_t RDMA_RS_SKB_HEAD_ALIGN = SMP_CACHE_BYTES;

unsigned int rdma_rs_skb_alloc_cpu(const struct sk_buff *skb)
{
	return skb->alloc_cpu;
}

/* Takes its own reference to the pages at @address. */
void rdma_rs_skb_add_frag(struct sk_buff *skb, void *address, unsigned int offset, unsigned int len)
{
	struct page *page = virt_to_page(address);

	get_page(page);
	skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, page, offset, len, len);
}

/* What an skb keeps in bit fields and unions. Offsets count from skb->data. */
struct rdma_rs_skb_info {
	struct skb_shared_info *shared;
	int mac_offset, network_offset, transport_offset;
	int ifindex;
	/* A VLAN tag that the stack has taken out of the frame. */
	__be16 tag[2];
	bool has_tag, checksum_partial, frags_readable, looped_back;
};

struct rdma_rs_skb_info rdma_rs_skb_info(const struct sk_buff *skb)
{
	return (struct rdma_rs_skb_info){
		.shared = skb_shinfo(skb),
		/* The accessors warn of a header that is not set. The caller knows which are. */
		.mac_offset = skb->mac_header - skb_headroom(skb),
		.network_offset = skb->network_header - skb_headroom(skb),
		.transport_offset = skb->transport_header - skb_headroom(skb),
		.ifindex = skb->skb_iif,
		.tag = { skb->vlan_proto, htons(skb_vlan_tag_get(skb)) },
		.has_tag = skb_vlan_tag_present(skb),
		.checksum_partial = skb->ip_summed == CHECKSUM_PARTIAL,
		.frags_readable = skb_frags_readable(skb),
		.looped_back = skb->pkt_type == PACKET_LOOPBACK,
	};
}

FORWARD(bool, skb_has_frag_list, (struct sk_buff *skb), (skb))
FORWARD(int, skb_linearize, (struct sk_buff *skb), (skb))

/* Pulls @len bytes, and parts @skb from its list and its namespace so that it can be queued. */
void rdma_rs_skb_detach(struct sk_buff *skb, unsigned int len)
{
	skb_mark_not_on_list(skb);
	skb->dev = NULL;
	skb_dst_drop(skb);
	skb_ext_reset(skb);
	__skb_pull(skb, len);
}
