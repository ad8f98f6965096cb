"""What set a trial's rate. A limit is named only where the evidence shows it. Pure."""

from collections.abc import Mapping

from tlslab.measure.evidence.observation import BACKEND, KEY_SERVER, Observation, Window
from tlslab.model.causes import Cause
from tlslab.model.trial import LimitedBy

BUSY = 0.9
#: Of a role's CPU time, the share that other programs, a quota and the hypervisor may each take.
_MOST_LOST, _MOST_THROTTLED, _MOST_STOLEN = 0.05, 0.03, 0.4

#: For each limit that is not the server's own work: its cause, and the remedy.
REMEDIES: Mapping[LimitedBy, tuple[Cause, str]] = {
    "cpu-quota": (
        Cause.CPU_QUOTA,
        "Lift the quota of tlslab's control group or container (cpu.max, `docker run --cpus`).",
    ),
    "listen-queue": (
        Cause.LISTEN_QUEUE,
        "A dropped connection waits a second: raise the server's backlog and net.core.somaxconn.",
    ),
    "server-thread": (Cause.SERVER_THREAD, "Check that its config gives each core a worker."),
    "generator": (
        Cause.GENERATOR_BUSY,
        "Leave the generator more cores (--set load_cores=N), or add a load host with --lab.",
    ),
    "backend": (Cause.NOT_SATURATED, "Give the back end more cores with --set backend_cores=N."),
}


def find_limit(seen: Observation, device_saturated: bool) -> tuple[LimitedBy, str]:
    """The limit, and what was seen of it."""
    demands = {host: _client_demand(seen, host) for host in seen.layout.load_cpus}
    busiest = max(demands, key=demands.__getitem__)
    client = demands[busiest]
    server = seen.fullness("server", with_sharers=client <= BUSY)
    place = f" on {busiest}" if busiest != seen.layout.server_host else ""
    shares = f"the generator's core{place} was {client:.0%} busy"
    shares += "" if server is None else f" and the server's {server:.0%}"

    if throttled := throttling(seen):
        return "cpu-quota", throttled
    if server is not None and server >= BUSY:
        return "server-cpu", shares
    if role := _full_role_behind(seen):
        return role, f"the {role}'s cores were full, while {shares}"
    if device_saturated:
        return "device", f"the device was full, while {shares}"
    if _has_full_thread(seen):
        return "server-thread", f"one thread of the server was full, while {shares}"
    if client > BUSY:
        return "generator", shares
    if seen.listen_overflows:
        return "listen-queue", f"{overflowing(seen)}, while {shares}"
    return "unknown", shares


def overflowing(seen: Observation) -> str:
    return f"the server's listen queue overflowed {seen.listen_overflows:,} times"


def throttling(seen: Window) -> str | None:
    for host in seen.before.snapshots:
        if (held := seen.throttled(host)) > _MOST_THROTTLED:
            return f"a CPU quota{_on(seen, host)} stopped the trial for {held:.0%} of the window"
    return None


def disturbance(seen: Window, *, of_load: bool) -> str | None:
    """What took the trial's cores. A saturated server does not care what its generator lost."""
    for host in seen.before.snapshots:
        before, after = seen.snapshots(host)
        most = _MOST_LOST + 0.01 / (after.at_s - before.at_s)  # the kernel counts in hundredths
        for role, cpus in seen.layout.roles_on(host).items():
            whose = f"the {'generator' if role == 'load' else role}'s cores{_on(seen, host)}"
            if role == "load" and not of_load:
                continue
            if (lost := seen.lost(role, host)) > most:
                return f"other programs took {lost:.0%} of {whose}. Stop them, or use another host."
            if (stolen := seen.share(host, "steal", cpus=cpus) or 0) > _MOST_STOLEN:
                return f"the hypervisor took {stolen:.0%} of {whose}. Use a host of your own."
    return None


def _on(seen: Window, host: str) -> str:
    return f" on {host}" if len(seen.before.snapshots) > 1 else ""


def _client_demand(seen: Observation, host: str) -> float:
    """How busy the generator's busiest thread was.

    A thread that waits for its CPU is busy too, or a starved generator would pass for idle.
    """
    cpus, client = seen.layout.load_cpus[host], seen.clients.get(host)
    if not client:
        return 0.0
    # A Go program hops between threads, so that none looks busy on a full core.
    wanted = max(client.busiest_thread_wanted, client.used / len(cpus))
    return min(1.0, wanted + (seen.share(host, "steal", cpus=cpus) or 0))


def _has_full_thread(seen: Observation) -> bool:
    cpus, server = seen.layout.server_cpus, seen.server
    stolen = seen.share(seen.layout.server_host, "steal", cpus=cpus) if cpus else None
    return bool(server and len(cpus) > 1 and server.busiest_thread_used + (stolen or 0) >= BUSY)


def _full_role_behind(seen: Observation) -> LimitedBy | None:
    """One that shares its cores is the limit only if it takes more of them than any other."""
    for role in (KEY_SERVER, BACKEND):
        own = seen.account(role)
        if role in seen.layout.supporting and own and (seen.fullness(role) or 0) >= BUSY:
            host, _ = seen.layout.supporting[role]
            if all(own.used >= other.used for other in seen.sharers(role, host)):
                return role
    return None
