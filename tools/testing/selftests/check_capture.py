#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Usage: check_capture.py NETDEV COMMAND [ARG...]

Captures on NETDEV while COMMAND exchanges every operation at path MTU 1024. Then has scapy check
each RoCE packet, and checks that each direction showed every opcode and every pad length.
"""

import os
import socket
import struct
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator

from scapy.contrib.roce import BTH
from scapy.layers.inet import UDP
from scapy.layers.inet6 import IPv6  # noqa: F401 (teaches Ether to dissect it)
from scapy.layers.l2 import Ether

ROCE_PORT = 4791
OWN_IPV4 = "10.0.0.1"
SO_RCVBUFFORCE = 33
SOL_PACKET = 263
PACKET_STATISTICS = 6

LARGEST_DATAGRAM = 8 + 12 + 16 + 4 + 1024 + 4  # UDP, BTH, RETH, immediate, payload, ICRC.
EXPECTED_OPCODES = {*range(0x15), 0x64, 0x65}


def capture(netdev: str, command: list[str]) -> Iterator[bytes]:
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as tap:
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 28)
        tap.bind((netdev, socket.ETH_P_ALL))
        subprocess.run(command, check=True)
        count, lost = struct.unpack("II", tap.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
        assert lost == 0, f"the capture lost {lost} packets"
        for _ in range(count):
            yield tap.recv(1 << 17)


def main() -> None:
    opcodes: dict[str, set[int]] = defaultdict(set)
    pads: dict[str, set[int]] = defaultdict(set)
    source_ports: dict[tuple[str, int], int] = {}
    checked = 0
    for frame in capture(sys.argv[1], sys.argv[2:]):
        packet = Ether(frame)
        udp = packet.payload.payload
        if not isinstance(udp, UDP) or udp.dport != ROCE_PORT:
            continue
        bth, source = udp[BTH], packet.payload.src
        what = f"{source}, opcode {bth.opcode:#x}, PSN {bth.psn:#x}: {frame[:96].hex()}"
        assert udp.len <= LARGEST_DATAGRAM, f"not a single packet: {what}"
        assert udp.len % 4 == 0, f"not padded: {what}"
        assert bth.compute_icrc(b"") == frame[-4:], f"wrong ICRC: {what}"
        assert (bth.version, bth.pkey) == (0, 0xFFFF), f"wrong version or P_Key: {what}"
        if source == OWN_IPV4 and os.environ["RXE_DRIVER"] == "rxe_rs":
            # NICs differ in how they number the packets of a batch, unless all have one ID.
            assert packet.payload.id == 0, f"IPv4 ID: {what}"
        assert udp.sport >= 0xC000, f"source port out of range: {what}"
        first_port = source_ports.setdefault((source, bth.dqpn), udp.sport)
        assert udp.sport == first_port, f"source port changed: {what}"
        opcodes[source].add(bth.opcode)
        pads[source].add(bth.padcount)
        checked += 1
    assert len(opcodes) == 2, f"expected two senders, saw {list(opcodes)}"
    for source, seen in opcodes.items():
        assert seen == EXPECTED_OPCODES, f"{source}: opcodes differ in {seen ^ EXPECTED_OPCODES}"
        assert pads[source] == {0, 1, 2, 3}, f"{source}: only pads {pads[source]}"
    print(f"{checked} packets checked")


if __name__ == "__main__":
    main()
