"""The time of a trial's CPUs: what its roles used, and what others took from them."""

from collections.abc import Iterable
from statistics import fmean

from tlslab.measure.evidence.limits import on_host
from tlslab.measure.evidence.observation import LOAD, Window
from tlslab.measure.instruments.base import Instrument

#: Of a role's CPU time, the fraction that other programs and the hypervisor may each take.
_MOST_LOST, _MOST_STOLEN = 0.05, 0.4


class CpuTime(Instrument):
    """Every snapshot holds it."""

    def metrics(self, seen: Window) -> dict[str, float | None]:
        """Of the fractions that tell of a disturbed host, the worst host's is given."""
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
            "steal_share": _worst(seen.fraction(host, "steal") for host in hosts),
            "softirq_share": _worst(seen.fraction(host, "softirq") for host in hosts),
            "other_load_share": _worst(_other_load_fraction(seen, host) for host in hosts),
            "clock_mhz": fmean(clocks) if clocks else None,
            "server_memory_mb": seen.memory_mb("server"),
            "orchestrator_busy_share": (seen.after.own_cpu_s - seen.before.own_cpu_s)
            / (after.at_s - before.at_s),
        }


def disturbance(seen: Window, *, of_load: bool) -> str | None:
    """What took the trial's cores. A saturated server does not care what its generator lost."""
    for host in seen.before.snapshots:
        before, after = seen.snapshots(host)
        most = _MOST_LOST + 0.01 / (after.at_s - before.at_s)  # the kernel counts in hundredths
        for role, cpus in seen.layout.roles_on(host).items():
            whose = f"the {'generator' if role == LOAD else role}'s cores{on_host(seen, host)}"
            if role == "load" and not of_load:
                continue
            if (lost := seen.lost(role, host)) > most:
                return f"other programs took {lost:.0%} of {whose}. Stop them, or use another host."
            if (stolen := seen.fraction(host, "steal", cpus=cpus) or 0) > _MOST_STOLEN:
                return f"the hypervisor took {stolen:.0%} of {whose}. Use a host of your own."
    return None


def _other_load_fraction(seen: Window, host: str) -> float | None:
    if seen.layout.beside_target:
        return None
    busy = seen.fraction(host, "user", "nice", "system")
    roles = (seen.account(role, host) for role in seen.layout.roles_on(host))
    ours = sum(role.used for role in roles if role) / len(seen.layout.cpus_on(host))
    return None if busy is None else max(0.0, busy - ours)


def _worst(fractions: Iterable[float | None]) -> float | None:
    return max((fraction for fraction in fractions if fraction is not None), default=None)
