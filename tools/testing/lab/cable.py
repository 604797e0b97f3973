# SPDX-License-Identifier: GPL-2.0
"""The NICs of two guests, and what joins them."""

import socket
from typing import NamedTuple

# By the name of the guest's driver.
MODELS = {"virtio_net": "virtio-net-pci", "igb": "igb", "e1000e": "e1000e"}


class End(NamedTuple):
    """One guest's end of the cable."""

    arguments: list[str]  # For QEMU.
    sockets: list[socket.socket]  # QEMU must inherit these.


def cable(nic: str, queues: int) -> list[End]:
    """A pair of sockets, or for several queues the tap devices that with-taps has made."""
    ends = []
    for index, end in enumerate(socket.socketpair()):
        device = f"{MODELS[nic]},netdev=link,romfile=,mac=02:00:00:00:00:0{index + 1}"
        backend, sockets = f"socket,fd={end.fileno()}", [end]
        if queues > 1:
            backend, sockets = f"tap,ifname=tap{index},queues={queues},script=no,downscript=no", []
            # An interrupt for each direction of each queue, for control and for configuration.
            device += f",mq=on,vectors={2 * queues + 2}"
        ends.append(End(["-netdev", f"{backend},id=link", "-device", device], sockets))
    return ends
