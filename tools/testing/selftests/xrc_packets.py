#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""XRC requests made by scapy, for what no proper initiator sends and for exact timing."""

import os
import struct
import subprocess
import sys
from collections.abc import Callable
from functools import partial

from pyverbs import enums
from pyverbs.device import Context
from pyverbs.qp import QP, QPInitAttrEx
from pyverbs.srq import SRQ, SrqInitAttrEx
from pyverbs.wr import SGE, RecvWR
from pyverbs.xrcd import XRCD, XRCDInitAttr

from ktap import Suite
from packet_rig import MEMORY_SIZE, MTU, Peer, Rig

SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_ONLY = 0xA0, 0xA1, 0xA2, 0xA4
WRITE_FIRST, WRITE_LAST, ACKNOWLEDGE = 0xA6, 0xA8, 0xB1
ACK, RNR_NAK, NAK_INVALID = 0x1F, 0x20, 0x61

HALF = MEMORY_SIZE // 2
FIRST_PART = b"a" * MTU


class XrcRig(Rig):
    """A target with two SRQs. Each has a receive for one half of the memory."""

    def create_qp(self, context: Context, datagram: bool) -> QP:
        fields = enums.IBV_XRCD_INIT_ATTR_FD | enums.IBV_XRCD_INIT_ATTR_OFLAGS
        self.context = context
        self.domain = XRCD(context, XRCDInitAttr(fields, os.O_CREAT, -1))
        self.srqs = [self.create_srq(half) for half in (0, 1)]
        self.numbers = [srq.get_srq_num() for srq in self.srqs]
        attr = QPInitAttrEx(
            qp_type=enums.IBV_QPT_XRC_RECV, comp_mask=enums.IBV_QP_INIT_ATTR_XRCD, xrcd=self.domain
        )
        return QP(context, attr)

    def create_srq(self, half: int) -> SRQ:
        attr = SrqInitAttrEx(max_wr=4, max_sge=1)
        attr.srq_type, attr.xrcd = enums.IBV_SRQT_XRC, self.domain
        attr.pd, attr.cq = self.pd, self.cq
        attr.comp_mask = (
            enums.IBV_SRQ_INIT_ATTR_TYPE
            | enums.IBV_SRQ_INIT_ATTR_PD
            | enums.IBV_SRQ_INIT_ATTR_XRCD
            | enums.IBV_SRQ_INIT_ATTR_CQ
        )
        srq = SRQ(self.context, attr)
        buffer = SGE(self.mr.buf + half * HALF, HALF, self.mr.lkey)
        srq.post_recv(RecvWR(wr_id=half, num_sge=1, sg=[buffer]))
        return srq

    def request(self, opcode: int, srq: int, body: bytes, psn: int) -> int:
        """Returns the syndrome of the answer."""
        self.send(opcode, struct.pack("!I", self.numbers[srq]) + body, psn)
        return self.expect(ACKNOWLEDGE, psn)[0]

    def expect_only_the_first_part(self) -> None:
        assert self.memory() == FIRST_PART.ljust(MEMORY_SIZE, b"\0")
        completions = self.cq.poll(4)[1]
        assert all(each.status != enums.IBV_WC_SUCCESS for each in completions)
        assert all(each.wr_id == 0 for each in completions), "the other SRQ lost a receive"


def message_of_three_packets(rig: XrcRig) -> None:
    for psn, opcode in enumerate((SEND_FIRST, SEND_MIDDLE, SEND_LAST)):
        assert rig.request(opcode, 1, FIRST_PART, psn) <= ACK
    completion = rig.completion()
    assert (completion.status, completion.wr_id, completion.byte_len) == (0, 1, 3 * MTU)
    assert rig.memory() == bytes(HALF) + (3 * FIRST_PART).ljust(HALF, b"\0")


def change_of_srq_within_a_send(rig: XrcRig) -> None:
    assert rig.request(SEND_FIRST, 0, FIRST_PART, 0) <= ACK
    assert rig.request(SEND_LAST, 1, b"oops", 1) == NAK_INVALID
    completion = rig.completion()
    assert completion.wr_id == 0 and completion.status != enums.IBV_WC_SUCCESS
    rig.expect_only_the_first_part()


def change_of_srq_within_a_write(rig: XrcRig) -> None:
    assert rig.request(WRITE_FIRST, 0, rig.reth(MTU + 4) + FIRST_PART, 0) <= ACK
    assert rig.request(WRITE_LAST, 1, b"oops", 1) == NAK_INVALID
    rig.expect_only_the_first_part()


def srq_destroyed_within_a_send(rig: XrcRig) -> None:
    assert rig.request(SEND_FIRST, 0, FIRST_PART, 0) <= ACK
    rig.srqs[0].close()
    assert rig.request(SEND_LAST, 0, b"oops", 1) == NAK_INVALID
    rig.expect_only_the_first_part()


def srq_destroyed_within_a_write(rig: XrcRig) -> None:
    assert rig.request(WRITE_FIRST, 0, rig.reth(MTU + 4) + FIRST_PART, 0) <= ACK
    rig.srqs[0].close()
    assert rig.request(WRITE_LAST, 0, b"oops", 1) == NAK_INVALID
    rig.expect_only_the_first_part()


def duplicate_for_a_destroyed_srq(rig: XrcRig) -> None:
    """A process that has its message may leave, though the ACK is lost."""
    assert rig.request(SEND_ONLY, 0, b"bye!", 0) <= ACK
    rig.srqs[0].close()
    assert rig.request(SEND_ONLY, 0, b"bye!", 0) <= ACK
    assert rig.request(SEND_ONLY, 1, b"next", 1) <= ACK
    assert rig.memory()[HALF:].startswith(b"next")


def empty_srq(rig: XrcRig) -> None:
    assert rig.request(SEND_ONLY, 0, b"once", 0) <= ACK
    assert rig.request(SEND_ONLY, 0, b"more", 1) == RNR_NAK | 14
    assert rig.memory() == b"once".ljust(MEMORY_SIZE, b"\0")


CASES = (
    message_of_three_packets,
    change_of_srq_within_a_send,
    change_of_srq_within_a_write,
    srq_destroyed_within_a_send,
    srq_destroyed_within_a_write,
    duplicate_for_a_destroyed_srq,
    empty_srq,
)


def run(case: Callable[[XrcRig], None], context: Context, peer: Peer) -> None:
    rig = XrcRig(context, peer)
    try:
        case(rig)
    finally:
        rig.qp.close()


def main() -> None:
    suite = Suite(*sys.argv[1:])
    subprocess.run("rxe-pair up && rdma link delete rxe0", shell=True, check=True)
    peer = Peer(ipv6=False)
    context = Context(name="rxe1")
    for case in CASES:
        suite.check(case.__name__, partial(run, case, context, peer))
    suite.finish()


if __name__ == "__main__":
    main()
