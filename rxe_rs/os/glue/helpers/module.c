// SPDX-License-Identifier: GPL-2.0
/* Modules */

FORWARD(int, notifier_from_errno, (int error), (error))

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
