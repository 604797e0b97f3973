# SPDX-License-Identifier: GPL-2.0
"""Single measurements over rxe-pair's link. The client has CPU 0 and the server CPU 1."""

import contextlib
import json
import subprocess
import time
from collections.abc import Iterator

from cases import Case, Metric

SERVER = "10.0.0.2"
TIME_LIMIT = 40
LATENCY_ITERATIONS = 2000


class MeasurementFailed(Exception):
    pass


def shell(script: str) -> str:
    return subprocess.check_output(["sh", "-ec", script], text=True)


def inside(side: int) -> list[str]:
    return ["nsenter", f"--net=/run/netns/ns{side}", "taskset", "-c", str(side)]


@contextlib.contextmanager
def network(driver: str, provider: str) -> Iterator[None]:
    """A new link with the default offloads, and the driver's devices on it."""
    shell(f"rxe-provider {provider}; rxe-driver load {driver}; rxe-pair up")
    yield
    shell(f"rxe-pair down; rxe-driver unload {driver}")


def set_loss(percent: float) -> None:
    """Drops on arrival and after segmentation, so that a batch is not lost as one."""
    for side in (0, 1):
        shell(f"""
            ip netns exec ns{side} rxe-no-offloads veth{side}
            tc -n ns{side} qdisc delete dev veth{side} ingress 2>/dev/null || true
            tc -n ns{side} qdisc add dev veth{side} ingress
            tc -n ns{side} filter add dev veth{side} ingress protocol ip matchall \
                action gact pass random netrand drop {round(100 / percent)}
        """)


def run_pair(server_command: list[str], client_command: list[str]) -> str:
    """Returns the client's output."""
    deadline = time.monotonic() + TIME_LIMIT
    with subprocess.Popen(
        inside(1) + server_command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while not subprocess.check_output(inside(1) + ["ss", "-Hltn"]):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise MeasurementFailed(f"{server_command[0]} did not start to listen")
            return subprocess.check_output(
                inside(0) + client_command, stderr=subprocess.STDOUT, text=True, timeout=TIME_LIMIT
            )
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            raise MeasurementFailed(f"{error}\n{error.output}") from error
        finally:
            server.kill()


def measure_rdma(case: Case, seconds: int) -> float:
    latency = case.metric is Metric.LATENCY
    command = [f"ib_{case.operation}_{'lat' if latency else 'bw'}", "-F"]
    command += ["-s", str(case.size), "-m", str(case.mtu), "-c", case.transport]
    if latency:
        command += ["-n", str(LATENCY_ITERATIONS)]
    else:
        command += ["-q", str(case.qps), "-D", str(seconds), "-f", "0"]
    if case.metric is Metric.BANDWIDTH:
        # By default a completion covers 100 messages, which is coarse in a short run, and a
        # deep queue takes long to drain under loss.
        command += ["-Q", "1"] + (["-t", "16"] if case.loss_percent else [])

    def on(side: int) -> list[str]:
        gid = shell(f"rxe-gid rxe{side} 10.0.0.{side + 1}").strip()
        return [*command, "-d", f"rxe{side}", "-x", gid]

    output = run_pair(on(1), [*on(0), SERVER])
    for fields in map(str.split, output.splitlines()):
        if fields[:1] == [str(case.size)]:
            # Latency: bytes, iterations, min, max, median. Else: bytes, iterations, peak, MiB/s,
            # millions of messages a second.
            if case.metric is Metric.RATE:
                return float(fields[4]) * 1e6
            return float(fields[4 if latency else 3])
    raise MeasurementFailed(f"no result in:\n{output}")


def measure_tcp(case: Case, seconds: int) -> float:
    client = ["iperf3", "--json", "-c", SERVER, "-t", str(seconds), "-P", str(case.qps)]
    if case.operation == "read":
        client.append("--reverse")
    report = json.loads(run_pair(["iperf3", "--server", "--one-off"], client))
    if "error" in report:
        raise MeasurementFailed(report["error"])
    return float(report["end"]["sum_received"]["bits_per_second"]) / 8 / 2**20
