// SPDX-License-Identifier: GPL-2.0
/* What the driver adds to the ioctl interface, which is declared with macros. */

struct rdma_rs_dm {
	struct ib_dm dm;
	u64 mmap_offset;
};

const struct uapi_definition *rdma_rs_uapi_definitions(void);

#ifndef __BINDGEN__
#define UVERBS_MODULE_NAME rdma_rs
#include <rdma/uverbs_named_ioctl.h>

static int UVERBS_HANDLER(RXE_RS_METHOD_DM_QUERY)(struct uverbs_attr_bundle *attrs)
{
	struct ib_dm *dm = uverbs_attr_get_obj(attrs, RXE_RS_ATTR_DM_QUERY_HANDLE);
	struct mminfo info = {
		.offset = container_of(dm, struct rdma_rs_dm, dm)->mmap_offset,
		.size = dm->length,
	};

	return uverbs_copy_to(attrs, RXE_RS_ATTR_DM_QUERY_INFO, &info, sizeof(info));
}

DECLARE_UVERBS_NAMED_METHOD(RXE_RS_METHOD_DM_QUERY,
			    UVERBS_ATTR_IDR(RXE_RS_ATTR_DM_QUERY_HANDLE, UVERBS_OBJECT_DM,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(RXE_RS_ATTR_DM_QUERY_INFO,
						UVERBS_ATTR_TYPE(struct mminfo), UA_MANDATORY));

DECLARE_UVERBS_GLOBAL_METHODS(UVERBS_OBJECT_DM, &UVERBS_METHOD(RXE_RS_METHOD_DM_QUERY));

static int UVERBS_HANDLER(RXE_RS_METHOD_QP_DOORBELL)(struct uverbs_attr_bundle *attrs)
{
	struct ib_qp *qp = uverbs_attr_get_obj(attrs, RXE_RS_ATTR_QP_DOORBELL_HANDLE);
	const struct ib_send_wr *bad;

	return qp->device->ops.post_send(qp->real_qp, NULL, &bad);
}

DECLARE_UVERBS_NAMED_METHOD(RXE_RS_METHOD_QP_DOORBELL,
			    UVERBS_ATTR_IDR(RXE_RS_ATTR_QP_DOORBELL_HANDLE, UVERBS_OBJECT_QP,
					    UVERBS_ACCESS_READ, UA_MANDATORY));

DECLARE_UVERBS_GLOBAL_METHODS(UVERBS_OBJECT_QP, &UVERBS_METHOD(RXE_RS_METHOD_QP_DOORBELL));

ADD_UVERBS_ATTRIBUTES_SIMPLE(rdma_rs_query_context, UVERBS_OBJECT_DEVICE,
			     UVERBS_METHOD_QUERY_CONTEXT,
			     UVERBS_ATTR_PTR_OUT(RXE_RS_ATTR_QUERY_CONTEXT_FEATURES,
						 UVERBS_ATTR_TYPE(u64), UA_OPTIONAL),
			     UVERBS_ATTR_PTR_OUT(RXE_RS_ATTR_QUERY_CONTEXT_MAX_FRAME,
						 UVERBS_ATTR_TYPE(u32), UA_OPTIONAL));

const struct uapi_definition *rdma_rs_uapi_definitions(void)
{
	static const struct uapi_definition definitions[] = {
		UAPI_DEF_CHAIN_OBJ_TREE_NAMED(UVERBS_OBJECT_DM),
		UAPI_DEF_CHAIN_OBJ_TREE_NAMED(UVERBS_OBJECT_QP),
		UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &rdma_rs_query_context),
		{},
	};

	return definitions;
}
#endif
