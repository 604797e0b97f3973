// SPDX-License-Identifier: GPL-2.0
/*
 * What Rust cannot reach directly: inline functions, macros, bit fields and anonymous unions.
 * This file is also bindgen's input.
 */

#include <linux/crc32.h>
#include <linux/etherdevice.h>
#include <linux/hrtimer.h>
#include <linux/if_vlan.h>
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <linux/interrupt.h>
#include <linux/memcontrol.h>
#include <linux/mmu_notifier.h>
#include <linux/module.h>
#include <linux/netfilter.h>
#include <linux/random.h>
#include <linux/rtnetlink.h>
#include <linux/sched/isolation.h>
#include <linux/sched/mm.h>
#include <linux/vmalloc.h>
#include <net/addrconf.h>
#include <net/ip6_checksum.h>
#include <net/ip6_route.h>
#include <net/netns/generic.h>
#include <net/udp_tunnel.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_umem.h>
#include <rdma/iter.h>
#include <rdma/rdma_netlink.h>
#include <rdma/rxe_rs_verbs.h>
#include <rdma/uverbs_ioctl.h>
#include <uapi/rdma/rdma_user_rxe.h>
#include <uapi/rdma/rdma_user_rxe_rs.h>

/* Locks, reference counts and deferred work */

void rdma_rs_spin_lock_bh(spinlock_t *lock)
{
	spin_lock_bh(lock);
}

void rdma_rs_spin_unlock_bh(spinlock_t *lock)
{
	spin_unlock_bh(lock);
}

bool rdma_rs_spin_trylock_bh(spinlock_t *lock)
{
	return spin_trylock_bh(lock);
}

bool rdma_rs_refcount_inc_not_zero(refcount_t *count)
{
	return refcount_inc_not_zero(count);
}

void rdma_rs_tasklet_schedule(struct tasklet_struct *tasklet)
{
	tasklet_schedule(tasklet);
}

/* Needs preemption off. Returns false, having done nothing, if @cpu is this one or is offline. */
bool rdma_rs_call_other_cpu(unsigned int cpu, call_single_data_t *call, smp_call_func_t function,
			    void *argument)
{
	if (cpu == smp_processor_id())
		return false;
	call->func = function;
	call->info = argument;
	return !smp_call_function_single_async(cpu, call);
}

/* The first CPU from @first on, going round, that is online, not isolated, and not @avoid. */
int rdma_rs_find_cpu(unsigned int first, unsigned int avoid)
{
	unsigned int cpu;

	for_each_cpu_wrap(cpu, housekeeping_cpumask(HK_TYPE_DOMAIN), first % nr_cpu_ids)
		if (cpu != avoid && cpu_online(cpu))
			return cpu;
	return -1;
}

/* Returns false, having done nothing, where bottom halves cannot be switched. */
bool rdma_rs_try_local_bh_disable(void)
{
	if (in_hardirq() || irqs_disabled())
		return false;
	local_bh_disable();
	return true;
}

void rdma_rs_local_bh_enable(void)
{
	local_bh_enable();
}

struct workqueue_struct *rdma_rs_alloc_unbound_workqueue(const char *name)
{
	return alloc_workqueue("%s", WQ_UNBOUND, 0, name);
}

void rdma_rs_xa_init_alloc(struct xarray *xa)
{
	xa_init_flags(xa, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
}

int rdma_rs_xa_reserve_cyclic(struct xarray *xa, u32 *id, u32 min, u32 max, u32 *next)
{
	return xa_alloc_cyclic(xa, id, NULL, XA_LIMIT(min, max), next, GFP_KERNEL);
}

int rdma_rs_xa_reserve_exact(struct xarray *xa, u32 id)
{
	return xa_insert(xa, id, NULL, GFP_KERNEL);
}

/* Storing into a reserved entry does not allocate, so it cannot fail. NULL frees the index. */
void rdma_rs_xa_set(struct xarray *xa, u32 id, void *entry)
{
	if (entry)
		xa_store(xa, id, entry, GFP_KERNEL);
	else
		xa_erase(xa, id);
}

/* Modules */

bool rdma_rs_module_is_named(const struct module *module, const char *name)
{
	return !strcmp(module->name, name);
}

bool rdma_rs_module_is_loaded(const char *name)
{
#ifdef MODULE
	/* Every module is in the same set under /sys/module, from before its init runs. */
	struct kobject *found = kset_find_obj(THIS_MODULE->mkobj.kobj.kset, name);

	kobject_put(found);
	return found;
#else
	return false;
#endif
}

int rdma_rs_notifier_from_errno(int error)
{
	return notifier_from_errno(error);
}

/* Memory */

void *rdma_rs_vzalloc_accounted(size_t size)
{
	return __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
}

/* The mapping takes its own reference to each page, so it may outlive the allocation. */
int rdma_rs_vm_insert_vmalloc(struct vm_area_struct *vma, void *memory)
{
	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	for (unsigned long offset = 0; offset < vma->vm_end - vma->vm_start; offset += PAGE_SIZE) {
		int error = vm_insert_page(vma, vma->vm_start + offset,
					   vmalloc_to_page(memory + offset));

		if (error)
			return error;
		cond_resched();
	}
	return 0;
}

void rdma_rs_memmove(void *to, const void *from, size_t len)
{
	memmove(to, from, len);
}

int rdma_rs_copy_struct_from_user(void *to, size_t size, const void __user *from, size_t user_size)
{
	return copy_struct_from_user(to, size, from, user_size);
}

bool rdma_rs_virt_addr_valid(unsigned long address)
{
	return virt_addr_valid((void *)address);
}

void *rdma_rs_alloc_zeroed_pages_atomic(size_t size)
{
	return (void *)__get_free_pages(GFP_ATOMIC | __GFP_COMP | __GFP_ZERO | __GFP_NOWARN |
					__GFP_NOMEMALLOC, get_order(size));
}

bool rdma_rs_pages_are_unshared(void *address)
{
	bool unshared = page_ref_count(virt_to_page(address)) == 1;

	/* Whoever dropped the other references has finished reading. */
	smp_acquire__after_ctrl_dep();
	return unshared;
}

void rdma_rs_put_pages(void *address)
{
	put_page(virt_to_page(address));
}

int rdma_rs_mmu_interval_watch_current(struct mmu_interval_notifier *notifier, unsigned long start,
				       unsigned long len,
				       const struct mmu_interval_notifier_ops *ops)
{
	if (!current->mm)
		return -EINVAL;
	return mmu_interval_notifier_insert(notifier, current->mm, start, len, ops);
}

void rdma_rs_mmu_interval_set_seq(struct mmu_interval_notifier *notifier, unsigned long sequence)
{
	mmu_interval_set_seq(notifier, sequence);
}

bool rdma_rs_mmu_interval_read_retry(struct mmu_interval_notifier *notifier, unsigned long sequence)
{
	return mmu_interval_read_retry(notifier, sequence);
}

/* Calls @function with this task's allocations charged to the process that @notifier watches. */
void rdma_rs_charge_to_watched(struct mmu_interval_notifier *notifier, void (*function)(void *),
			       void *argument)
{
	struct mem_cgroup *cgroup = get_mem_cgroup_from_mm(notifier->mm);
	struct mem_cgroup *previous = set_active_memcg(cgroup);

	function(argument);
	set_active_memcg(previous);
	mem_cgroup_put(cgroup);
}

/*
 * Stores the kernel addresses of at least one of @count user pages and returns how many, or fails.
 * No reference is kept: the addresses hold only as long as @notifier's sequence does.
 */
int rdma_rs_look_up_pages(struct mmu_interval_notifier *notifier, unsigned long address,
			  size_t count, bool write, bool fault, unsigned long *addresses)
{
	unsigned int flags = (write ? FOLL_WRITE : 0) | (fault ? 0 : FOLL_NOFAULT);
	struct page **pages = (struct page **)addresses;
	struct mm_struct *mm = notifier->mm;
	int locked = 1, found = -EFAULT;

	if (!mmget_not_zero(mm))
		return -EFAULT;
	mmap_read_lock(mm);
	/* The look-up would ignore a tag, but invalidations would not find the tagged address. */
	if (untagged_addr_remote(mm, address) == address)
		found = get_user_pages_remote(mm, address, count, flags, pages, &locked);
	if (locked)
		mmap_read_unlock(mm);
	for (int i = 0; i < found; i++) {
		struct page *page = pages[i];

		addresses[i] = (unsigned long)page_address(page);
		put_page(page);
	}
	mmput_async(mm);
	return found ?: -EFAULT;
}

/* Network devices */

struct rdma_rs_netdev_info {
	struct net *net;
	int ifindex;
	unsigned int mtu;
	bool registered, up, has_carrier, vlan;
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

/*
 * Joins a multicast group, under the RTNL lock. Returns a reference to the device's IP state, which
 * has the membership: a device gets a new one when it moves, or after a spell with a tiny MTU.
 */
void *rdma_rs_join_group(struct net_device *dev, const u8 *address)
{
	struct in6_addr group;

	memcpy(&group, address, sizeof(group));
	if (ipv6_addr_v4mapped(&group)) {
		struct in_device *state = in_dev_get(dev);

		if (state)
			ip_mc_inc_group(state, group.s6_addr32[3]);
		return state ?: ERR_PTR(-ENODEV);
	}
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

/* Network namespaces: a count in each, whose end waits for it to be zero */

static unsigned int lease_id;

static atomic_t *leases(struct net *net)
{
	return net_generic(net, lease_id);
}

static void wait_for_leases(struct net *net)
{
	wait_var_event(leases(net), !atomic_read_acquire(leases(net)));
}

static struct pernet_operations lease_operations = {
	.exit = wait_for_leases,
	.id = &lease_id,
	.size = sizeof(atomic_t),
};

int rdma_rs_register_leases(void)
{
	return register_pernet_subsys(&lease_operations);
}

void rdma_rs_unregister_leases(void)
{
	unregister_pernet_subsys(&lease_operations);
}

void rdma_rs_lease_get(struct net *net)
{
	atomic_inc(leases(net));
}

void rdma_rs_lease_put(struct net *net)
{
	atomic_dec_and_wake_up(leases(net));
}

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
	if (IS_ENABLED(CONFIG_NETFILTER)) {
		udp_set_bit(GRO_ENABLED, socket->sk);
		udp_set_bit(ACCEPT_L4, socket->sk);
	}
	return socket->sk;
}

/*
 * udp_unexpected_gso() has a batch split before a tunnel socket sees it, unless the batch is marked
 * as meant for a tunnel. Tunnels with their own GRO set that mark in udp_gro_complete(); this sets
 * it for a batch to @port that is about to be delivered locally.
 */
void rdma_rs_udp_tunnel_expect_batch(struct sk_buff *skb, u16 port)
{
	const struct udphdr *udp;
	struct udphdr copy;
	u8 protocol;

	if (!skb_is_gso(skb) || (skb_shinfo(skb)->gso_type & ~SKB_GSO_DODGY) != SKB_GSO_UDP_L4)
		return;
	protocol = ip_hdr(skb)->version == 4 ? ip_hdr(skb)->protocol : ipv6_hdr(skb)->nexthdr;
	udp = skb_header_pointer(skb, skb_transport_offset(skb), sizeof(copy), &copy);
	if (protocol == IPPROTO_UDP && udp && udp->dest == htons(port) &&
	    !skb_unclone(skb, GFP_ATOMIC))
		skb_shinfo(skb)->gso_type |= SKB_GSO_UDP_TUNNEL;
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

int rdma_rs_sk_wmem_alloc_get(struct sock *sk, struct sock *other)
{
	return sk_wmem_alloc_get(sk) + (other ? sk_wmem_alloc_get(other) : 0);
}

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

bool rdma_rs_dst_check(struct dst_entry *dst, u32 cookie)
{
	guard(rcu)();
	return dst_check(dst, cookie);
}

void rdma_rs_dst_release(struct dst_entry *dst)
{
	dst_release(dst);
}

/* Socket buffers */

void rdma_rs_skb_queue_head_init(struct sk_buff_head *queue)
{
	skb_queue_head_init(queue);
}

struct sk_buff *rdma_rs_alloc_skb_atomic(unsigned int headroom, unsigned int tailroom)
{
	struct sk_buff *skb = alloc_skb(headroom + tailroom, GFP_ATOMIC | __GFP_NOWARN);

	if (skb)
		skb_reserve(skb, headroom);
	return skb;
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

struct rdma_rs_datagram_info {
	/* An offset from skb->head. */
	u16 network_header;
	u16 segment_len;
	/* 0 for the loopback device, and for an skb that never was on a device. */
	int ifindex;
};

/* Pulls a datagram's headers, and parts it from its device and route so that it can be queued. */
struct rdma_rs_datagram_info rdma_rs_skb_detach_udp(struct sk_buff *skb)
{
	struct rdma_rs_datagram_info info = {
		.network_header = skb->network_header,
		.segment_len = skb_shinfo(skb)->gso_size,
	};

	if (skb->dev && !(skb->dev->flags & IFF_LOOPBACK))
		info.ifindex = skb->dev->ifindex;
	skb->dev = NULL;
	skb_dst_drop(skb);
	__skb_pull(skb, skb_transport_offset(skb) + sizeof(struct udphdr));
	return info;
}

/* RDMA */

struct ib_umem *rdma_rs_ib_umem_get_va(struct ib_device *device, unsigned long address,
				       size_t size, int access)
{
	return ib_umem_get_va(device, address, size, access);
}

size_t rdma_rs_ib_umem_num_pages(struct ib_umem *umem)
{
	return ib_umem_num_pages(umem);
}

/* For a device without DMA, DMA addresses are kernel addresses. Returns how many were stored. */
size_t rdma_rs_ib_umem_page_addresses(struct ib_umem *umem, unsigned long *pages, size_t capacity)
{
	struct ib_block_iter iter;
	size_t count = 0;

	rdma_umem_for_each_dma_block(umem, &iter, PAGE_SIZE) {
		if (count == capacity)
			break;
		pages[count++] = rdma_block_iter_dma_address(&iter);
	}
	return count;
}

struct ib_ucontext *rdma_rs_udata_context(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata)->context;
}

struct ib_udata *rdma_rs_attrs_udata(struct uverbs_attr_bundle *attrs)
{
	return attrs ? &attrs->driver_udata : NULL;
}

struct rdma_user_mmap_entry *rdma_rs_user_mmap_entry_get(struct ib_ucontext *context,
							 struct vm_area_struct *vma)
{
	return rdma_user_mmap_entry_get(context, vma);
}

u16 rdma_rs_get_udp_sport(u32 flow_label, u32 local_qpn, u32 remote_qpn)
{
	return rdma_get_udp_sport(flow_label, local_qpn, remote_qpn);
}

struct net_device *rdma_rs_gid_attr_hold_netdev(const struct ib_gid_attr *attr)
{
	struct net_device *dev;

	guard(rcu)();
	dev = rcu_dereference(attr->ndev);
	dev_hold(dev);
	return dev;
}

static ssize_t parent_show(struct device *device, struct device_attribute *attr, char *buf)
{
	struct net_device *dev = ib_device_get_netdev(rdma_device_to_ibdev(device), 1);
	ssize_t len = dev ? sysfs_emit(buf, "%s\n", dev->name) : -ENODEV;

	dev_put(dev);
	return len;
}
static DEVICE_ATTR_RO(parent);

/* The sysfs file that names a software device's network device. */
const struct attribute_group *rdma_rs_parent_group(void)
{
	static struct attribute *attrs[] = { &dev_attr_parent.attr, NULL };
	static const struct attribute_group group = { .attrs = attrs };

	return &group;
}

/* Constants that bindgen does not evaluate. */
const gfp_t RDMA_RS_GFP_ATOMIC = GFP_ATOMIC | __GFP_NOWARN;
const u32 RDMA_RS_CORE_PORT_ROCE_UDP_ENCAP = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;
const u32 RDMA_RS_MAX_SKB_FRAGS = MAX_SKB_FRAGS;
