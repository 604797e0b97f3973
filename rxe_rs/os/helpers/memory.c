// SPDX-License-Identifier: GPL-2.0
/* Memory */

const gfp_t RDMA_RS_GFP_OPTIONAL = GFP_KERNEL_ACCOUNT | __GFP_NORETRY | __GFP_NOWARN;

/*
 * Whole pages, for vfree(). A process chooses the size, so too much must fail without waking the OOM
 * killer. A failed vmalloc() would leave the cgroup full until a worker has freed its pages.
 */
void *rdma_rs_vzalloc_accounted(size_t size)
{
	const gfp_t gfp = GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN;
	size_t count = size >> PAGE_SHIFT, got = 0;
	struct page **pages;
	void *memory = NULL;

	if (count > totalram_pages())
		return NULL;
	pages = kvmalloc_array(count, sizeof(*pages), gfp);
	if (!pages)
		return NULL;
	for (; got < count && !fatal_signal_pending(current); got++) {
		pages[got] = alloc_page(gfp | __GFP_ACCOUNT | __GFP_ZERO);
		if (!pages[got])
			break;
		cond_resched();
	}
	if (got == count)
		memory = vmap(pages, count, VM_MAP | VM_MAP_PUT_PAGES, PAGE_KERNEL);
	if (!memory) {
		while (got)
			__free_page(pages[--got]);
		kvfree(pages);
	}
	return memory;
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
