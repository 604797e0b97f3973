// SPDX-License-Identifier: GPL-2.0
/* Creates and sets up the UDP tunnel sockets that receive for a namespace. */

FORWARD(void *, rcu_dereference_sk_user_data, (struct sock *sk), (sk))
FORWARD_VOID(sock_hold, (struct sock *sk), (sk))
FORWARD_VOID(sock_put, (struct sock *sk), (sk))

int rdma_rs_udp_sock_create(struct net *net, u8 family, u16 port, struct socket **socket)
{
	struct udp_port_cfg config = {
		.family = family,
		.local_udp_port = htons(port),
		.ipv6_v6only = true,
	};

	return udp_sock_create(net, &config, socket);
}

/*
 * Keeps GRO from holding or merging packets to the port, even with rx-gro-list on. UDP passes a
 * padded packet up before it asks the socket, so that packet would overtake held ones. GRO also
 * runs before routing, and a merged packet that is forwarded gets new IPv4 IDs and so a bad ICRC.
 */
static struct sk_buff *refuse_gro(struct sock *sk, struct list_head *held, struct sk_buff *skb)
{
	NAPI_GRO_CB(skb)->flush = 1;
	return NULL;
}

struct sock *rdma_rs_setup_udp_tunnel_sock(struct socket *socket, void *user_data,
					   udp_tunnel_encap_rcv_t receive)
{
	struct udp_tunnel_sock_cfg config = {
		.sk_user_data = user_data,
		.encap_type = 1,
		.encap_rcv = receive,
		.gro_receive = refuse_gro,
	};
	struct sock *sk = socket->sk;

	setup_udp_tunnel_sock(sock_net(sk), sk, &config);
	/* Converting to CHECKSUM_COMPLETE helps only tunnels that have an inner checksum. */
	inet_dec_convert_csum(sk);
	/* A GSO batch from a sender on this host may arrive whole. */
	udp_set_bit(ACCEPT_L4, sk);
	return sk;
}
