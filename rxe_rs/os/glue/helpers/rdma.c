// SPDX-License-Identifier: GPL-2.0
/* RDMA */

struct ib_umem *rdma_rs_ib_umem_get_va(struct ib_device *device, unsigned long address,
				       size_t size, int access)
{
	return ib_umem_get_va(device, address, size, access);
}

bool rdma_rs_ib_access_writable(int access)
{
	return ib_access_writable(access);
}

struct device *rdma_rs_ib_device_dev(struct ib_device *device)
{
	return &device->dev;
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
	return ib_uverbs_get_ucontext(rdma_udata_to_uverbs_attr_bundle(udata));
}

struct ib_udata *rdma_rs_attrs_udata(struct uverbs_attr_bundle *attrs)
{
	return &attrs->driver_udata;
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

void rdma_rs_qp_no_track(struct ib_qp *qp)
{
	rdma_restrack_no_track(&qp->res);
}

struct nlattr *rdma_rs_driver_table_start(struct sk_buff *message)
{
	return nla_nest_start(message, RDMA_NLDEV_ATTR_DRIVER);
}

void rdma_rs_nla_nest_end(struct sk_buff *message, struct nlattr *start)
{
	nla_nest_end(message, start);
}
