// SPDX-License-Identifier: GPL-2.0
/* Network devices */

struct rdma_rs_netdev_info {
	struct net *net;
	int ifindex;
	unsigned int mtu;
	bool registered, up, has_carrier, vlan, ethernet;
};

struct rdma_rs_netdev_info rdma_rs_netdev_info(struct net_device *dev)
{
	return (struct rdma_rs_netdev_info){
		.net = dev_net(dev),
		.ifindex = dev->ifindex,
		.mtu = READ_ONCE(dev->mtu),
		.registered = READ_ONCE(dev->reg_state) == NETREG_REGISTERED,
		.up = netif_running(dev),
		.has_carrier = netif_carrier_ok(dev),
		.vlan = is_vlan_dev(dev),
		.ethernet = dev->type == ARPHRD_ETHER,
	};
}

/* An EUI-64 from the hardware address, or a random one for a device that has none. */
__be64 rdma_rs_netdev_eui64(struct net_device *dev)
{
	u8 address[ETH_ALEN];
	__be64 eui;

	if (dev->addr_len == ETH_ALEN)
		ether_addr_copy(address, dev->dev_addr);
	else
		eth_random_addr(address);
	addrconf_addr_eui48((u8 *)&eui, address);
	return eui;
}

struct net *rdma_rs_init_net(void)
{
	return &init_net;
}

void rdma_rs_dev_hold(struct net_device *dev)
{
	dev_hold(dev);
}

void rdma_rs_dev_put(struct net_device *dev)
{
	dev_put(dev);
}

static void *join_ipv4_group(struct net_device *dev, __be32 group)
{
	struct in_device *state = in_dev_get(dev);
	struct ip_mc_list *member;

	if (!state)
		return ERR_PTR(-ENODEV);
	/* This is silent when it lacks memory. */
	ip_mc_inc_group(state, group);
	for (member = rtnl_dereference(state->mc_list); member;
	     member = rtnl_dereference(member->next_rcu))
		if (member->multiaddr == group)
			return state;
	in_dev_put(state);
	return ERR_PTR(-ENOMEM);
}

/*
 * Joins a multicast group, under the RTNL lock. Returns a reference to the device's IP state, which
 * has the membership: a device gets a new one when it moves, or after a spell with a tiny MTU.
 */
void *rdma_rs_join_group(struct net_device *dev, const u8 *address)
{
	struct in6_addr group;

	memcpy(&group, address, sizeof(group));
	if (ipv6_addr_v4mapped(&group))
		return join_ipv4_group(dev, group.s6_addr32[3]);
#if IS_ENABLED(CONFIG_IPV6)
	int error = ipv6_dev_mc_inc(dev, &group);

	return error ? ERR_PTR(error) : in6_dev_get(dev);
#else
	return ERR_PTR(-EAFNOSUPPORT);
#endif
}

/* Undoes rdma_rs_join_group(), under the RTNL lock. */
void rdma_rs_leave_group(struct net_device *dev, const u8 *address, void *state)
{
	struct in6_addr group;

	memcpy(&group, address, sizeof(group));
	if (ipv6_addr_v4mapped(&group)) {
		if (state == __in_dev_get_rtnl(dev))
			ip_mc_dec_group(state, group.s6_addr32[3]);
		in_dev_put(state);
		return;
	}
#if IS_ENABLED(CONFIG_IPV6)
	if (state == __in6_dev_get(dev))
		ipv6_dev_mc_dec(dev, &group);
	in6_dev_put(state);
#endif
}

struct net_device *rdma_rs_netdev_notifier_info_to_dev(void *info)
{
	return netdev_notifier_info_to_dev(info);
}
