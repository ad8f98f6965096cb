"""Whether a trial's figures may be believed, and what limited them. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tlslab.measure.failures import CLIENT_LIMITS, WRONG, explain
from tlslab.measure.observation import BACKEND, KEY_SERVER, Observation, Watched
from tlslab.model.trial import LimitedBy, Status

BUSY = 0.9
#: Of connections that may fail, and of an open loop's arrivals that may be missed.
TOLERATED = 0.01
NOISY = 0.1


@dataclass(frozen=True)
class Verdict:
    status: Status
    limited_by: LimitedBy = "unknown"
    reason: str | None = None
    notes: list[str] = field(default_factory=list)


def judge(
    seen: Observation,
    metrics: Mapping[str, float | None],
    *,
    device_saturated: bool = False,
    seeks_peak: bool = True,
) -> Verdict:
    """`seeks_peak` is also true for an open loop that overloads the server on purpose."""
    notes = host_notes(seen, metrics) + ["unsteady"] * (seen.outcome.steady is False)
    for host, risen in seen.drops.items():
        counts = ", ".join(f"{name} +{count:,}" for name, count in risen.items())
        spoiled = (
            f"{host} lost packets ({counts}), so the network may have set the rate. "
            "Use a larger instance or NIC, or more load hosts."
        )
        return Verdict("failed", "network", spoiled, [*notes, "spoiled"])
    if fault := find_fault(seen, metrics):
        return Verdict("failed", reason=fault, notes=notes)
    status, limited_by, reason = _limit(seen, metrics, device_saturated, seeks_peak)
    return Verdict(status, limited_by, reason, notes)


def find_fault(seen: Observation, metrics: Mapping[str, float | None]) -> str | None:
    """Why the figures are not those of the scenario, if they are not."""
    outcome, served, scenario = seen.outcome, seen.served, seen.job.scenario
    for cause in WRONG:
        if outcome.errors.get(cause):
            return explain(seen, cause)
    for role in ("server", *seen.placement.behind):
        first, last = (s.roles.get(role) for s in seen.snapshots(seen.placement.host_of(role)))
        if first and last and not set(first.processes) <= set(last.processes):
            log = "server.log" if role == "server" else f"{role}-server.log"
            return f"a process of the {role} died during the trial. See {log}."
    if served and served.resumed and not scenario.resumed:
        return (
            f"the server resumed {served.resumed:,} of {served.handshakes:,} sessions, so these "
            "were not full handshakes. Turn off its session cache and tickets."
        )
    if served and served.wrong_group:
        return (
            f"the server saw {served.wrong_group:,} of {served.handshakes:,} handshakes in another "
            f"group than {scenario.group}. Let it offer that group alone."
        )
    errors = {c: n for c, n in outcome.errors.items() if n and c not in CLIENT_LIMITS}
    limited = any(outcome.errors.get(cause) for cause in CLIENT_LIMITS)
    rate = metrics["handshakes_per_s"]
    if errors and (not rate or (not limited and (metrics["error_share"] or 0) > TOLERATED)):
        cause = max(errors, key=errors.__getitem__)
        return explain(seen, cause)
    if not rate:
        if limited:
            return explain(seen, next(c for c in CLIENT_LIMITS if outcome.errors.get(c)))
        return "no handshake was completed inside the window. Raise the duration or the rate."
    return _disagreement(seen, sum(errors.values()))


def _disagreement(seen: Observation, errors: int) -> str | None:
    outcome, served = seen.outcome, seen.served
    if not served:
        return None
    counts = {"handshakes": (outcome.handshakes, served.handshakes)}
    if seen.job.scenario.resumed:
        counts["resumed sessions"] = (outcome.resumed, served.resumed)
    if seen.job.scenario.requests > 1 and outcome.requests is not None:
        counts["requests"] = (outcome.requests, served.requests)
    for what, (ours, theirs) in counts.items():
        # The server may have finished what the client gave up or left behind.
        if not ours - errors <= theirs <= ours + outcome.abandoned + errors:
            return (
                f"the generator counted {ours:,} {what} and the server {theirs:,}. "
                "Connections were reused, or another client came."
            )
    return None


def _limit(
    seen: Observation,
    metrics: Mapping[str, float | None],
    device_saturated: bool,
    seeks_peak: bool,
) -> tuple[Status, LimitedBy, str | None]:
    for cause in CLIENT_LIMITS:
        if seen.outcome.errors.get(cause):
            return "client-limited", "generator", explain(seen, cause)
    demands = {host: _client_demand(seen, host) for host in seen.placement.load_cpus}
    busiest = max(demands, key=demands.__getitem__)
    client = demands[busiest]
    server = seen.demand("server", with_sharers=client <= BUSY)
    limit: LimitedBy = "unknown"
    if server is not None and server >= BUSY:
        limit = "server-cpu"
    elif role := _full_role_behind(seen):
        limit = role
    elif device_saturated:
        limit = "device"
    elif client > BUSY:
        limit = "generator"
    place = f" on {busiest}" * (busiest != seen.placement.server_host)
    shares = f"the generator's core{place} was {client:.0%} busy"
    shares += "" if server is None else f" and the server's {server:.0%}"

    if not seeks_peak:
        if _kept_schedule(seen, metrics):
            return "ok", "offered-rate", None
        remedy = "Give the generator more cores" if limit == "generator" else "Offer a lower rate"
        achieved = f"{metrics['handshakes_per_s']:,.0f} of {seen.job.load.offered_per_s:,.0f}"
        reason = f"the open loop missed its schedule ({achieved} a second): {shares}. {remedy}."
        return "client-limited", limit, reason
    if limit == "generator":
        remedy = "Give the generator more cores, or add a load host with --lab."
        return "client-limited", limit, f"{shares}. {remedy}"
    if limit == "unknown" and server is not None:
        return "ok", limit, f"nothing was saturated: {shares}. {_if_idle(seen)}"
    return "ok", limit, None


def _if_idle(seen: Observation) -> str:
    if seen.job.scenario.service:
        return "Your service, whose CPU is not watched, may be the limit."
    return "Try more connections."


def _client_demand(seen: Observation, host: str) -> float:
    """How busy the generator's busiest thread was.

    A thread that waits for its CPU is busy too, or a starved generator would pass for idle.
    """
    cpus, client = seen.placement.load_cpus[host], seen.clients.get(host)
    if not client:
        return 0.0
    # A Go program hops between threads, so that none looks busy on a full core.
    wanted = max(client.busiest_thread_wanted, client.used / len(cpus))
    return min(1.0, wanted + (seen.share(host, "steal", cpus=cpus) or 0))


def _full_role_behind(seen: Observation) -> LimitedBy | None:
    """One that shares its cores is the limit only if it takes more of them than any other."""
    for role in (KEY_SERVER, BACKEND):
        own = seen.account(role)
        if role in seen.placement.behind and own and (seen.demand(role) or 0) >= BUSY:
            host, cpus = seen.placement.behind[role]
            sharers = [r for r, c in seen.placement.roles_on(host).items() if {*c} & {*cpus}]
            if all(own.used >= o.used for r in sharers if (o := seen.account(r, host))):
                return role
    return None


def _kept_schedule(seen: Observation, metrics: Mapping[str, float | None]) -> bool:
    window, job = seen.outcome.window, seen.job
    due = (job.load.offered_per_s or 0) * job.duration_s
    done = (metrics["handshakes_per_s"] or 0) * job.duration_s
    if window and window.scheduled is not None:
        due, done = window.scheduled, window.handshakes + window.errors
        if (window.missed or 0) > TOLERATED * due:
            return False
    # A few arrivals are always in flight when the window closes.
    return done >= 0.95 * due - 2


def host_notes(seen: Watched, metrics: Mapping[str, float | None]) -> list[str]:
    first, last = (snapshot.roles.get("server") for snapshot in seen.snapshots())
    grown = last.memory_bytes - first.memory_bytes if first and last else 0
    disturbed = (metrics["steal_share"] or 0) + (metrics["other_load_share"] or 0)
    applies = {
        "shared-cores": seen.placement.shared,
        "noisy": disturbed > NOISY,
        "memory-growth": grown > max(8 << 20, (first.memory_bytes if first else 0) // 4),
    }
    return [note for note, holds in applies.items() if holds]
