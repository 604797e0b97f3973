# SPDX-License-Identifier: GPL-2.0
"""A QP on rxe1, and a peer made of scapy at the other end of the veth pair."""

import os
import socket
import struct
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyverbs import enums
from pyverbs.addr import GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, RecvWR, SendWR
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.packet import Raw

ROCE_PORT = 4791
UDP_NO_CHECK6_RX = 102
PATIENCE = 10 * int(os.environ["RXE_SLOWDOWN"])
MTU = 1024
MEMORY_SIZE = 8192
QKEY = 0x11223344
PEER_QPN = 0x77
FIRST_PSN = 0x100
COUNTERS = Path("/sys/class/infiniband/rxe1/ports/1/hw_counters")
REMOTE_ACCESS = (
    enums.IBV_ACCESS_REMOTE_WRITE | enums.IBV_ACCESS_REMOTE_READ | enums.IBV_ACCESS_REMOTE_ATOMIC
)


@dataclass
class Reply:
    opcode: int
    psn: int
    body: bytes  # All between the BTH and the ICRC.
    bth: bytes
    traffic_class: int


def enter_namespace(name: str) -> None:
    with open(f"/run/netns/{name}") as namespace:
        os.setns(namespace, os.CLONE_NEWNET)


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.002)


def counter(name: str) -> int:
    # The RDMA core repeats its last answer until the next jiffy, which times() shows.
    tick = os.times().elapsed
    wait_until(lambda: os.times().elapsed != tick, "a jiffy")
    return int((COUNTERS / name).read_text())


class Peer:
    """Takes the place of rxe0."""

    def __init__(self, ipv6: bool) -> None:
        prefix = "fd00::" if ipv6 else "10.0.0."
        self.ipv6 = ipv6
        self.address, self.target, self.stranger = (f"{prefix}{host}" for host in (1, 2, 3))
        family = socket.AF_INET6 if ipv6 else socket.AF_INET
        enter_namespace("ns0")
        self.sender = socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_RAW)
        self.receiver = socket.socket(family, socket.SOCK_DGRAM)
        # RoCE may leave out the UDP checksum, even over IPv6.
        self.receiver.setsockopt(socket.IPPROTO_UDP, UDP_NO_CHECK6_RX, 1)
        if ipv6:
            self.receiver.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVTCLASS, 1)
        else:
            self.receiver.setsockopt(socket.IPPROTO_IP, socket.IP_RECVTOS, 1)
        self.receiver.bind((self.address, ROCE_PORT))
        self.receiver.settimeout(PATIENCE)
        enter_namespace("ns1")
        self.target_gid_index = int(subprocess.check_output(["rxe-gid", "rxe1", self.target]))

    def gid(self) -> GID:
        address = self.address if self.ipv6 else f"::ffff:{self.address}"
        return GID(socket.inet_pton(socket.AF_INET6, address).hex(":", 2))

    def build(self, transport: Any, source: str = "", traffic_class: int = 0) -> bytes:
        addresses = {"src": source or self.address, "dst": self.target}
        if self.ipv6:
            network = IPv6(tc=traffic_class, **addresses)
        else:
            network = IP(tos=traffic_class, id=1, flags="DF", **addresses)
        return bytes(network / UDP(sport=0xC001, dport=ROCE_PORT) / transport)

    def send(self, packet: bytes) -> None:
        self.sender.sendto(packet, (self.target, 0))

    def receive(self, qpn: int) -> Reply:
        """Skips what is left over from earlier cases, each of which has its own QP number."""
        while True:
            data, [(_, _, traffic_class)], _, _ = self.receiver.recvmsg(9000, 64)
            first, destination, psn = struct.unpack_from("!III", data)
            if destination & 0xFFFFFF == qpn:
                return Reply(first >> 24, psn & 0xFFFFFF, data[12:-4], data[:12], traffic_class[0])


class Rig:
    """A fresh QP, ready to send, that believes the peer."""

    count = 0

    def __init__(self, context: Context, peer: Peer, datagram: bool = False) -> None:
        Rig.count += 1
        self.peer = peer
        self.peer_qpn = PEER_QPN + Rig.count
        self.pd = PD(context)
        self.cq = CQ(context, 16)
        self.mr = MR(self.pd, MEMORY_SIZE, enums.IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)
        self.mr.write(bytes(MEMORY_SIZE), MEMORY_SIZE)
        self.qp = self.create_qp(context, datagram)

        attr = QPAttr(port_num=1)
        route = GlobalRoute(dgid=peer.gid(), sgid_index=peer.target_gid_index, hop_limit=64)
        attr.ah_attr = AHAttr(is_global=1, gr=route, port_num=1)
        attr.qkey = QKEY
        attr.qp_access_flags = REMOTE_ACCESS
        attr.path_mtu = enums.IBV_MTU_1024
        attr.dest_qp_num = self.peer_qpn
        attr.rq_psn = attr.sq_psn = FIRST_PSN
        attr.max_rd_atomic = attr.max_dest_rd_atomic = 4
        attr.min_rnr_timer = 14
        attr.timeout = 0  # Only a packet may cause a retransmission.
        attr.retry_cnt = attr.rnr_retry = 7
        self.qp.to_rts(attr)

    def create_qp(self, context: Context, datagram: bool) -> QP:
        kind = enums.IBV_QPT_UD if datagram else enums.IBV_QPT_RC
        capacity = QPCap(max_send_wr=4, max_recv_wr=4)
        return QP(self.pd, QPInitAttr(qp_type=kind, scq=self.cq, rcq=self.cq, cap=capacity))

    def transport(self, opcode: int, body: bytes = b"", psn: int = 0, **fields: int) -> Any:
        """A padded packet for this QP. Here and in expect(), a PSN counts from the first."""
        pad = -len(body) % 4
        fields = {"dqpn": self.qp.qp_num, "ackreq": 1, "padcount": pad} | fields
        return BTH(opcode=opcode, psn=FIRST_PSN + psn, **fields) / Raw(body + bytes(pad))

    def send(self, opcode: int, body: bytes = b"", psn: int = 0, **fields: int) -> None:
        self.peer.send(self.peer.build(self.transport(opcode, body, psn, **fields)))

    def expect(self, opcode: int, psn: int) -> bytes:
        reply = self.peer.receive(self.peer_qpn)
        assert (reply.opcode, reply.psn) == (opcode, FIRST_PSN + psn), f"unexpected {reply}"
        return reply.body

    def reth(self, size: int, offset: int = 0) -> bytes:
        return struct.pack("!QII", self.mr.buf + offset, self.mr.rkey, size)

    def memory(self, size: int = MEMORY_SIZE) -> bytes:
        return bytes(self.mr.read(size, 0))

    def post_receive(self) -> None:
        self.qp.post_recv(RecvWR(num_sge=1, sg=[SGE(self.mr.buf, MEMORY_SIZE, self.mr.lkey)]))

    def post(self, opcode: int, size: int) -> None:
        request = SendWR(opcode=opcode, num_sge=1, sg=[SGE(self.mr.buf, size, self.mr.lkey)])
        self.qp.post_send(request)

    def completion(self) -> Any:
        found: list[Any] = []

        def poll() -> bool:
            found.extend(self.cq.poll(1)[1])
            return bool(found)

        wait_until(poll, "a completion")
        return found[0]
