# SPDX-License-Identifier: GPL-2.0
"""What the benchmark measures."""

from dataclasses import dataclass
from enum import Enum


class Metric(Enum):
    LATENCY = "µs"
    RATE = "msg/s"
    BANDWIDTH = "MiB/s"


@dataclass(frozen=True)
class Case:
    name: str
    operation: str
    metric: Metric = Metric.BANDWIDTH
    size: int = 65536
    mtu: int = 4096
    qps: int = 1
    transport: str = "RC"
    loss_percent: float = 0  # Of the wire packets, each way.

    @property
    def comparable_with_tcp(self) -> bool:
        return self.metric is Metric.BANDWIDTH and self.mtu == 4096 and self.transport == "RC"


CASES = [
    *(Case(f"{op}-lat", op, Metric.LATENCY, size=64) for op in ("send", "write", "read")),
    Case("write-rate", "write", Metric.RATE, size=64),
    *(Case(f"{op}-bw", op) for op in ("write", "read", "send")),
    Case("write-bw-xrc", "write", transport="XRC"),
    Case("write-mtu1024", "write", mtu=1024),
    Case("write-16qp", "write", qps=16),
    *(
        Case(f"{op}-loss{percent}", op, loss_percent=percent)
        for percent in (0.1, 1, 5)
        for op in ("write", "read")
    ),
]
