// SPDX-License-Identifier: GPL-2.0
/* Keeps a count of leases in each network namespace, whose exit waits until it is zero. */

static unsigned int lease_id;

struct leases {
	atomic_t count;
	bool ever_taken;
};

static struct leases *leases(struct net *net)
{
	return net_generic(net, lease_id);
}

static void wait_for_leases(struct net *net)
{
	wait_var_event(&leases(net)->count, !atomic_read_acquire(&leases(net)->count));
	/* A released IPsec route frees its inner routes from an RCU callback, which counts them. */
	if (READ_ONCE(leases(net)->ever_taken))
		rcu_barrier();
}

static struct pernet_operations lease_operations = {
	.exit = wait_for_leases,
	.id = &lease_id,
	.size = sizeof(struct leases),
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
	WRITE_ONCE(leases(net)->ever_taken, true);
	atomic_inc(&leases(net)->count);
}

void rdma_rs_lease_put(struct net *net)
{
	atomic_dec_and_wake_up(&leases(net)->count);
}
