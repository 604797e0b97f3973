// SPDX-License-Identifier: GPL-2.0
/* UDP tunnel sockets */

struct sock *rdma_rs_udp_tunnel_open(struct net *net, bool ipv4, u16 port, void *user_data,
				     udp_tunnel_encap_rcv_t receive)
{
	struct udp_port_cfg port_config = {
		.family = ipv4 ? AF_INET : AF_INET6,
		.local_udp_port = htons(port),
		.ipv6_v6only = true,
	};
	struct udp_tunnel_sock_cfg tunnel_config = {
		.sk_user_data = user_data,
		.encap_type = 1,
		.encap_rcv = receive,
	};
	struct socket *socket;
	int error;

	if (!ipv4 && !IS_ENABLED(CONFIG_IPV6))
		return ERR_PTR(-EAFNOSUPPORT);
	error = udp_sock_create(net, &port_config, &socket);
	if (error)
		return ERR_PTR(error);
	setup_udp_tunnel_sock(net, socket->sk, &tunnel_config);
	/* Members of a group on this host get what it sends there. */
	inet_set_bit(MC_LOOP, socket->sk);
	/* Nothing here wants CHECKSUM_COMPLETE, and it would checksum every segment of a batch. */
	inet_dec_convert_csum(socket->sk);
	/* Nobody waits for room to write, so freeing an skb need not look for sleepers. */
	sock_set_flag(socket->sk, SOCK_USE_WRITE_QUEUE);
	if (IS_ENABLED(CONFIG_NETFILTER)) {
		udp_set_bit(GRO_ENABLED, socket->sk);
		udp_set_bit(ACCEPT_L4, socket->sk);
	}
	return socket->sk;
}

/*
 * udp_unexpected_gso() has a batch split before a tunnel socket sees it, unless the batch is marked
 * as meant for a tunnel. Tunnels with their own GRO set that mark in udp_gro_complete(); this sets
 * it for a batch to the port in @priv. It is a netfilter hook for local input.
 */
unsigned int rdma_rs_udp_tunnel_expect_batch(void *priv, struct sk_buff *skb,
					     const struct nf_hook_state *state)
{
	u16 port = (uintptr_t)priv;
	const struct udphdr *udp;
	struct udphdr copy;
	u8 protocol;

	/* Our own IPv4 batches carry the FIXEDID flags, and over veth they arrive whole. */
	if (!skb_is_gso(skb) ||
	    (skb_shinfo(skb)->gso_type & ~(SKB_GSO_DODGY | SKB_GSO_TCP_FIXEDID |
					   SKB_GSO_TCP_FIXEDID_INNER)) != SKB_GSO_UDP_L4)
		return NF_ACCEPT;
	protocol = ip_hdr(skb)->version == 4 ? ip_hdr(skb)->protocol : ipv6_hdr(skb)->nexthdr;
	udp = skb_header_pointer(skb, skb_transport_offset(skb), sizeof(copy), &copy);
	if (protocol == IPPROTO_UDP && udp && udp->dest == htons(port) &&
	    !skb_unclone(skb, GFP_ATOMIC))
		skb_shinfo(skb)->gso_type |= SKB_GSO_UDP_TUNNEL;
	return NF_ACCEPT;
}

void *rdma_rs_sk_user_data(struct sock *sk)
{
	return rcu_dereference_sk_user_data(sk);
}

void rdma_rs_sock_hold(struct sock *sk)
{
	sock_hold(sk);
}

void rdma_rs_sock_put(struct sock *sk)
{
	sock_put(sk);
}

/* For an sk_wmem_alloc_get() that is inline in Rust too. */
const size_t RDMA_RS_SK_WMEM_ALLOC_OFFSET = offsetof(struct sock, sk_wmem_alloc.refs.counter);
const int RDMA_RS_SK_WMEM_ALLOC_BIAS = SK_WMEM_ALLOC_BIAS;
