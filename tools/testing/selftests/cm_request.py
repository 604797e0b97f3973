#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Usage: cm_request.py ipv4|ipv6 PORT

Takes rxe0's place, and asks a listener for a connection with bad and good addressing headers.
"""

import socket
import struct
import sys

from scapy.contrib.roce import BTH
from scapy.packet import Raw

from packet_rig import Peer

UD_SEND_ONLY = 0x64
GSI_QPN, GSI_QKEY = 1, 0x80010000
REQUEST, REJECT, REPLY = 0x10, 0x12, 0x13
TCP_PORT_SPACE = 0x0106 << 16


def request(peer: Peer, number: int, port: int, version: int, ip_version: int) -> bytes:
    prefix = "" if peer.ipv6 else "::ffff:"
    ends = (peer.address, peer.target)
    gids = b"".join(socket.inet_pton(socket.AF_INET6, prefix + end) for end in ends)
    addresses = gids if peer.ipv6 else b"".join(bytes(12) + socket.inet_aton(end) for end in ends)
    header = struct.pack("!BBBB4xQH6x", 1, 7, 2, 3, number, REQUEST)
    identity = struct.pack("!I4xQQ8xI", number, TCP_PORT_SPACE | port, 1, (0x100 + number) << 8)
    # RC, CM timeouts of 4 s, seven retries, the default P_Key, MTU 1024 and permissive LIDs.
    terms = struct.pack("!4xIIHBBHH", 20 << 3, 20 << 3 | 7, 0xFFFF, 0x37, 0xF0, 0xFFFF, 0xFFFF)
    path = gids + struct.pack("!4xBBBB44x", 0, 64, 0, 18 << 3)
    addressing = struct.pack("!BBH", version, ip_version << 4, 40000) + addresses
    return header + identity + terms + path + addressing + bytes(56)


def answer(peer: Peer, number: int, mad: bytes) -> int:
    deth = struct.pack("!II", GSI_QKEY, GSI_QPN)
    peer.send(peer.build(BTH(opcode=UD_SEND_ONLY, dqpn=GSI_QPN) / Raw(deth + mad)))
    while True:
        kind, answered = struct.unpack_from("!24xH10xI", peer.receive(GSI_QPN).body)
        if answered == number:
            return int(kind)


def main(family: str, port: str) -> None:
    peer = Peer(ipv6=family == "ipv6")
    ip_version = int(family[-1])
    # The last shows that nothing else is wrong with the requests.
    cases = [(1, ip_version, REJECT), (0, 5, REJECT), (0, ip_version, REPLY)]
    for number, (version, ip, expected) in enumerate(cases, start=10 * ip_version):
        kind = answer(peer, number, request(peer, number, int(port), version, ip))
        assert kind == expected, f"version {version}, IP version {ip}: answered with {kind:#x}"


if __name__ == "__main__":
    main(*sys.argv[1:])
