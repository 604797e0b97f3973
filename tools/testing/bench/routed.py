# SPDX-License-Identifier: GPL-2.0
"""Measurements through a router: ns0 (10.0.0.2, rxe0), the namespace router, ns1 (10.0.1.2)."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cases import Case, Details, Route
from measure import PROGRAMS, run_client, shell

ECT_0 = 2
# TCP's default limits would not fill a long path.
TCP_BUFFERS = "4096 131072 67108864"


@contextlib.contextmanager
def network(driver: str, provider: str) -> Iterator[None]:
    """New links with an MTU of 1500 and the default offloads. Without IPv6, they are silent."""
    shell(f"""
        rxe-provider {provider}; rxe-driver load {driver}
        ip netns add router
        ip netns exec router sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.default.disable_ipv6=1
    """)
    for side in (0, 1):
        shell(f"""
            ip netns add ns{side}
            ip netns exec ns{side} sysctl -qw net.ipv6.conf.default.disable_ipv6=1 \
                net.ipv4.tcp_rmem="{TCP_BUFFERS}" net.ipv4.tcp_wmem="{TCP_BUFFERS}" \
                net.ipv4.tcp_ecn=1 net.ipv4.tcp_no_metrics_save=1
            ip -n router link add to{side} up address 02:00:00:00:0{side}:01 type veth \
                peer veth{side} netns ns{side} address 02:00:00:00:0{side}:02
            ip -n router address add 10.0.{side}.1/24 dev to{side}
            ip -n router neighbour add 10.0.{side}.2 lladdr 02:00:00:00:0{side}:02 dev to{side}
            ip -n ns{side} address add 10.0.{side}.2/24 dev veth{side}
            ip -n ns{side} link set veth{side} up
            ip -n ns{side} neighbour add 10.0.{side}.1 lladdr 02:00:00:00:0{side}:01 dev veth{side}
            ip -n ns{side} route add default via 10.0.{side}.1
            nsenter --net=/run/netns/ns{side} rdma link add rxe{side} type rxe netdev veth{side}
        """)
    yield
    shell(f"rxe-pair down; ip netns delete router; rxe-driver unload {driver}")


def shape(route: Route) -> None:
    """Gives both directions new qdiscs, which are empty and have counted nothing."""
    commands = []
    for netdev in ("to0", "to1"):
        commands += [f"qdisc replace dev {netdev} root handle 9: pfifo"]
        commands += [f"qdisc delete dev {netdev} root"]
        if route.qdisc:
            commands += [f"qdisc add dev {netdev} root handle 1: {route.qdisc}"]
        if route.red:
            commands += [f"qdisc add dev {netdev} parent 1:1 {route.red}"]
    shell("tc -n router -batch - <<END\n" + "\n".join(commands) + "\nEND")


def driver_counters() -> Counter[str]:
    files = Path("/sys/class/infiniband").glob("rxe*/ports/1/hw_counters/*")
    return Counter({f"{file.parts[4]}.{file.name}": int(file.read_text()) for file in files})


def jain(shares: list[int]) -> float:
    """Jain's fairness index: 1 if all are equal, and 1/n if one has everything."""
    return sum(shares) ** 2 / len(shares) / sum(x * x for x in shares) if any(shares) else 0


def measure(case: Case, route: Route, contender: str, seconds: int) -> tuple[float, Details]:
    seconds *= route.duration
    qps = 0 if contender == "tcp" else case.qps
    streams = case.qps - qps + route.beside_tcp
    gids = shell("rxe-gid rxe0 10.0.0.2; rxe-gid rxe1 10.0.1.2").split()
    numbers = (seconds, qps, route.depth, ECT_0 if route.red else 0, streams)
    shape(route)
    before = driver_counters()
    command = [str(PROGRAMS / "load"), case.operation, *map(str, numbers), *gids]
    result = json.loads(run_client(command, seconds))
    qdiscs = json.loads(shell("tc -n router -json -statistics qdisc show"))

    flows = result["qps"] + result["tcp"]
    own, beside = flows[: case.qps], flows[case.qps :]
    details: Details = {"dead": result["dead"], "stalled": own.count(0)}
    # A root's drops include those of its child.
    details["drops"] = sum(qdisc["drops"] for qdisc in qdiscs if qdisc.get("root"))
    if route.red:
        details["marks"] = sum(qdisc["marked"] for qdisc in qdiscs if qdisc["kind"] == "red")
    if case.qps > 1:
        details["jain"] = jain(own)
    if beside:
        details["beside"] = sum(beside) / seconds / 2**20
        details["share"] = sum(own) / max(sum(flows), 1)
    return sum(own) / seconds / 2**20, details | dict(sorted((driver_counters() - before).items()))
