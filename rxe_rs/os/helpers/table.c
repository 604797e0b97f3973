// SPDX-License-Identifier: GPL-2.0
/* Numbers for counted objects that are freed by RCU */

#define RDMA_RS_TABLE_SHORTCUTS 64

/* The start of each object. */
struct rdma_rs_numbered {
	refcount_t users;
	u32 number;
};

struct rdma_rs_table {
	struct xarray array;
	/* Where allocation resumes. */
	u32 next;
	/* For each remainder of a number, the latest object. It spares a packet the walk. */
	struct rdma_rs_numbered __rcu *shortcuts[RDMA_RS_TABLE_SHORTCUTS];
};

void rdma_rs_table_init(struct rdma_rs_table *table)
{
	*table = (struct rdma_rs_table){};
	xa_init_flags(&table->array, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
}

int rdma_rs_table_reserve_cyclic(struct rdma_rs_table *table, u32 *number, u32 min, u32 max)
{
	return xa_alloc_cyclic(&table->array, number, NULL, XA_LIMIT(min, max), &table->next,
			       GFP_KERNEL);
}

int rdma_rs_table_reserve_exact(struct rdma_rs_table *table, u32 number)
{
	return xa_insert(&table->array, number, NULL, GFP_KERNEL);
}

static noinline struct rdma_rs_numbered *rdma_rs_table_walk(struct rdma_rs_table *table, u32 number)
{
	struct rdma_rs_numbered *object;

	guard(rcu)();
	object = xa_load(&table->array, number);
	return object && refcount_inc_not_zero(&object->users) ? object : NULL;
}

/* Takes a count of the object with that number, unless its count has dropped to 0. */
struct rdma_rs_numbered *rdma_rs_table_get(struct rdma_rs_table *table, u32 number)
{
	struct rdma_rs_numbered *object;

	/* Unlike rcu_read_lock(), this is no function call. */
	rcu_read_lock_sched();
	object = rcu_dereference_sched(table->shortcuts[number % RDMA_RS_TABLE_SHORTCUTS]);
	if (object &&
	    (READ_ONCE(object->number) != number || !refcount_inc_not_zero(&object->users)))
		object = NULL;
	rcu_read_unlock_sched();
	return object ?: rdma_rs_table_walk(table, number);
}

/* @number is reserved, so storing does not allocate and cannot fail. NULL frees the number. */
void rdma_rs_table_set(struct rdma_rs_table *table, u32 number, struct rdma_rs_numbered *object)
{
	struct rdma_rs_numbered __rcu **shortcut =
		&table->shortcuts[number % RDMA_RS_TABLE_SHORTCUTS];

	xa_lock(&table->array);
	if (object) {
		WRITE_ONCE(object->number, number);
		__xa_store(&table->array, number, object, GFP_KERNEL);
		rcu_assign_pointer(*shortcut, object);
	} else if (__xa_erase(&table->array, number) == rcu_access_pointer(*shortcut)) {
		RCU_INIT_POINTER(*shortcut, NULL);
	}
	xa_unlock(&table->array);
}
