#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Usage: move_and_rename.py DEVICE NAMESPACE NAME. Does both in one netlink request."""

import os
import socket
import struct
import subprocess
import sys

NETLINK_RDMA = 20
NLDEV_SET = 5 << 10 | 2
REQUEST_WITH_ACK = 5
DEV_INDEX, DEV_NAME, NET_NS_FD = 1, 2, 68


def attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def main(device: str, namespace: str, name: str) -> None:
    index = int(subprocess.check_output(["rdma", "dev", "show", device]).split(b":")[0])
    body = (
        attribute(DEV_INDEX, struct.pack("I", index))
        + attribute(DEV_NAME, name.encode() + b"\0")
        + attribute(NET_NS_FD, struct.pack("I", os.open(f"/run/netns/{namespace}", os.O_RDONLY)))
    )
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_RDMA) as kernel:
        kernel.send(struct.pack("IHHII", 16 + len(body), NLDEV_SET, REQUEST_WITH_ACK, 1, 0) + body)
        (error,) = struct.unpack_from("i", kernel.recv(4096), 16)
    if error:
        sys.exit(f"error: {os.strerror(-error)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
