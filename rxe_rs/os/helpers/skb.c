// SPDX-License-Identifier: GPL-2.0
/* Allocates, fills, sends, inspects and frees socket buffers. */

void rdma_rs_skb_queue_head_init(struct sk_buff_head *queue)
{
	skb_queue_head_init(queue);
}

static bool rdma_rs_may_use_napi_cache(void)
{
	return in_softirq() && !in_hardirq();
}

/* For a head of less than a page. A page fragment is cheaper than the slab, and is not cleared. */
struct sk_buff *rdma_rs_alloc_skb_atomic(unsigned int headroom, unsigned int tailroom)
{
	unsigned int size = SKB_HEAD_ALIGN(headroom + tailroom);
	struct sk_buff *skb;

	if (rdma_rs_may_use_napi_cache()) {
		void *head = napi_alloc_frag(size);

		if (!head)
			return NULL;
		skb = napi_build_skb(head, size);
		if (!skb)
			skb_free_frag(head);
	} else {
		skb = alloc_skb(headroom + tailroom, GFP_ATOMIC | __GFP_NOWARN);
	}
	if (skb)
		skb_reserve(skb, headroom);
	return skb;
}

/* What a head takes beyond its data, and what its size must be a multiple of. */
const size_t RDMA_RS_SKB_HEAD_OVERHEAD = SKB_DATA_ALIGN(sizeof(struct skb_shared_info));
const size_t RDMA_RS_SKB_HEAD_ALIGN = SMP_CACHE_BYTES;

/* The skb takes its own reference to the pages at @head. */
struct sk_buff *rdma_rs_build_skb(void *head, unsigned int size, unsigned int headroom)
{
	struct sk_buff *skb = rdma_rs_may_use_napi_cache() ? napi_build_skb(head, size) :
							     build_skb(head, size);

	if (skb) {
		get_page(virt_to_page(head));
		skb_reserve(skb, headroom);
	}
	return skb;
}

/*
 * Refills this CPU's NAPI cache, which alloc_skb() draws on. Another CPU's skb would be sent back
 * there instead, and keep its pages until then.
 */
void rdma_rs_consume_skb(struct sk_buff *skb)
{
	if (rdma_rs_may_use_napi_cache() && skb->alloc_cpu == smp_processor_id())
		napi_consume_skb(skb, 1);
	else
		consume_skb(skb);
}

/* Takes its own reference to the pages at @address. */
void rdma_rs_skb_add_frag(struct sk_buff *skb, void *address, unsigned int offset, unsigned int len)
{
	struct page *page = virt_to_page(address);

	get_page(page);
	skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, page, offset, len, len);
}

/* Finishes an skb that starts with @headers_len bytes of IP and UDP headers. */
void rdma_rs_skb_finish_udp(struct sk_buff *skb, struct sock *sk, unsigned int headers_len,
			    u16 segment_len, u16 segments)
{
	unsigned int udp_len = skb->len - headers_len + sizeof(struct udphdr);

	skb_reset_network_header(skb);
	skb_set_transport_header(skb, headers_len - sizeof(struct udphdr));
	skb_set_owner_w(skb, sk);
	if (segments > 1) {
		skb_shinfo(skb)->gso_size = segment_len;
		skb_shinfo(skb)->gso_segs = segments;
		skb_shinfo(skb)->gso_type = SKB_GSO_UDP_L4;
	}
	/*
	 * Segmentation always computes the UDP checksum, so single datagrams get one too: GRO holds
	 * back only those that have one, and would let the others overtake.
	 */
	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb_transport_header(skb) - skb->head;
	skb->csum_offset = offsetof(struct udphdr, check);
	if (sk->sk_family == AF_INET)
		udp_hdr(skb)->check = ~udp_v4_check(udp_len, ip_hdr(skb)->saddr,
						    ip_hdr(skb)->daddr, 0);
	else
		udp_hdr(skb)->check = ~udp_v6_check(udp_len, &ipv6_hdr(skb)->saddr,
						    &ipv6_hdr(skb)->daddr, 0);
}

/* Consumes @skb. Returns whether it left. */
bool rdma_rs_udp_tunnel_send(struct sock *sk, struct dst_entry *dst, struct sk_buff *skb)
{
	int result = -ENETDOWN;

	guard(rcu)();
	/* Once the tunnel is closed, its namespace may be half gone. */
	if (!rcu_dereference_sk_user_data(sk)) {
		kfree_skb(skb);
		return false;
	}
	skb_dst_set_noref(skb, dst);
	if (sk->sk_family == AF_INET)
		result = ip_local_out(sock_net(sk), sk, skb);
#if IS_ENABLED(CONFIG_IPV6)
	else
		result = ip6_local_out(sock_net(sk), sk, skb);
#endif
	return !net_xmit_eval(result);
}

/* What an skb keeps in bit fields and unions. Offsets count from skb->data. */
struct rdma_rs_skb_info {
	struct skb_shared_info *shared;
	int mac_offset, network_offset, transport_offset;
	int ifindex;
	/* A VLAN tag that the stack has taken out of the frame. */
	__be16 tag[2];
	bool has_tag, checksum_partial, frags_readable;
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
	};
}

int rdma_rs_skb_unclone(struct sk_buff *skb, gfp_t flags)
{
	return skb_unclone(skb, flags);
}

void *rdma_rs_skb_frag_address(const skb_frag_t *frag)
{
	return skb_frag_address(frag);
}

/* Pulls @len bytes, and parts @skb from its list, device and route so that it can be queued. */
void rdma_rs_skb_detach(struct sk_buff *skb, unsigned int len)
{
	skb_mark_not_on_list(skb);
	skb->dev = NULL;
	skb_dst_drop(skb);
	__skb_pull(skb, len);
}
