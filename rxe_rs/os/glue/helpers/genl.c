// SPDX-License-Identifier: GPL-2.0
/* Generic netlink */

FORWARD(struct net *, genl_info_net, (struct genl_info *info), (info))
FORWARD(struct sk_buff *, genlmsg_new, (size_t payload, gfp_t flags), (payload, flags))
FORWARD(void *, genlmsg_put_reply,
	(struct sk_buff *message, struct genl_info *info, const struct genl_family *family, u8 cmd),
	(message, info, family, 0, cmd))
FORWARD_VOID(genlmsg_end, (struct sk_buff *message, void *header), (message, header))
FORWARD(int, genlmsg_reply, (struct sk_buff *message, struct genl_info *info), (message, info))
FORWARD(int, nla_total_size, (int payload), (payload))
FORWARD(void *, nla_data, (const struct nlattr *attribute), (attribute))
FORWARD(u16, nla_len, (const struct nlattr *attribute), (attribute))

void rdma_rs_genl_set_message(struct genl_info *info, const char *text, int len)
{
	GENL_SET_ERR_MSG_FMT(info, "%.*s", len, text);
}

const int RDMA_RS_GENL_MAX_MESSAGE = NETLINK_MAX_FMTMSG_LEN - 1;
