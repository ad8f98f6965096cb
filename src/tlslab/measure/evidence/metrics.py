"""A trial's figures, from what was observed. Pure."""

from collections.abc import Iterable, Mapping
from statistics import fmean

from tlslab.adapters.generator import FEWER_REQUESTS
from tlslab.measure.evidence.observation import Observation, Window


def metrics_of(seen: Observation) -> dict[str, float | None]:
    rate, server, clients = _rate_per_s(seen), seen.server, seen.clients
    client_cores = sum(client.used for client in clients.values())
    metrics = {
        "handshakes_per_s": rate,
        "offered_per_s": seen.job.load.offered_per_s,
        "error_share": _error_share(seen),
        # Cores over rate: the two windows differ by the time that a snapshot takes, this does not.
        "server_cpu_us": server.used / rate * 1e6 if server and rate else None,
        "client_cpu_us": client_cores / rate * 1e6 if clients and rate else None,
        # A Go program hops between threads, so that none looks busy on a full core.
        "client_busy_share": _worst(
            max(client.busiest_thread_used, client.used / len(seen.layout.load_cpus[host]))
            for host, client in clients.items()
        ),
        "client_memory_mb": _memory_mb(seen, "load"),
    }
    metrics |= host_metrics(seen) | _workload_metrics(seen) | _behind_metrics(seen, rate)
    return rounded(metrics | dict(seen.outcome.metrics))


def host_metrics(seen: Window) -> dict[str, float | None]:
    """Of the shares that tell of a disturbed host, the worst host's is given."""
    cpus, hosts, server = seen.layout.server_cpus, list(seen.before.snapshots), seen.server
    before, after = seen.snapshots()
    clocks = [
        edge.clock_khz[cpu] / 1000
        for edge in (before, after)
        for cpu in cpus
        if cpu in edge.clock_khz
    ]
    return {
        "server_busy_share": server.used / len(cpus) if server else None,
        "steal_share": _worst(seen.share(host, "steal") for host in hosts),
        "softirq_share": _worst(seen.share(host, "softirq") for host in hosts),
        "other_load_share": _worst(_other_load_share(seen, host) for host in hosts),
        "clock_mhz": fmean(clocks) if clocks else None,
        "server_memory_mb": _memory_mb(seen, "server"),
        "orchestrator_busy_share": (seen.after.own_cpu_s - seen.before.own_cpu_s)
        / (after.at_s - before.at_s),
    }


def rounded(metrics: Mapping[str, float | None]) -> dict[str, float | None]:
    return {
        name: None if value is None else float(f"{value:.6g}") for name, value in metrics.items()
    }


def _workload_metrics(seen: Observation) -> dict[str, float | None]:
    if not (window := seen.outcome.window):
        return {}
    counts = {"requests_per_s": window.requests, "body_bytes_per_s": window.body_bytes}
    metrics: dict[str, float | None] = {
        name: count / window.seconds for name, count in counts.items() if count is not None
    }
    if seen.job.scenario.resumed and window.handshakes:
        resumed = window.resumed / window.handshakes
        metrics["full_handshakes_per_s"] = (_rate_per_s(seen) or 0) * (1 - resumed)
        metrics["resumed_share"] = resumed
    return metrics


def _behind_metrics(seen: Observation, rate: float | None) -> dict[str, float | None]:
    metrics: dict[str, float | None] = {}
    for role, (_, cpus) in seen.layout.supporting.items():
        used, name = seen.account(role), role.replace("-", "_")
        metrics[f"{name}_cpu_us"] = used.used / rate * 1e6 if used and rate else None
        metrics[f"{name}_busy_share"] = used.used / len(cpus) if used else None
    if requests := seen.counters["key_server.requests"]:
        metrics["key_server_wait_us"] = seen.counters["key_server.wait_us"] / requests
    return metrics


def _rate_per_s(seen: Observation) -> float | None:
    """Handshakes a second inside the window: full ones, unless the workload resumes some."""
    if window := seen.outcome.window:
        # A connection that is kept alive counts by the part of it that lies inside the window.
        each = 1 if FEWER_REQUESTS in seen.outcome.notes else seen.job.scenario.requests
        if each > 1 and window.requests is not None:
            return window.requests / each / window.seconds
        return window.handshakes / window.seconds
    first, last = seen.before.served, seen.after.served
    if not first or not last:
        return None
    full = (last.handshakes - last.resumed) - (first.handshakes - first.resumed)
    return full / (seen.after.served_at_s - seen.before.served_at_s)


def _error_share(seen: Observation) -> float | None:
    window, outcome = seen.outcome.window, seen.outcome
    errors = window.errors if window else sum(outcome.errors.values())
    ended = errors + (window.handshakes if window else outcome.handshakes)
    return errors / ended if ended else None


def _other_load_share(seen: Window, host: str) -> float | None:
    if seen.layout.beside_target:
        return None
    busy = seen.share(host, "user", "nice", "system")
    roles = (seen.account(role, host) for role in seen.layout.roles_on(host))
    ours = sum(role.used for role in roles if role) / len(seen.layout.cpus_on(host))
    return None if busy is None else max(0.0, busy - ours)


def _memory_mb(seen: Window, role: str) -> float | None:
    readings = (snapshot.roles.get(role) for snapshot in seen.after.snapshots.values())
    return sum(reading.memory_bytes for reading in readings if reading) / 2**20 or None


def _worst(shares: Iterable[float | None]) -> float | None:
    return max((share for share in shares if share is not None), default=None)
