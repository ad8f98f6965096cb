"""Cores, hosts and money for a target rate, from measured points alone."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tlslab.analysis.estimates import significant
from tlslab.analysis.results import Result
from tlslab.model.run import RunInfo
from tlslab.model.summary import Estimate, Need, Sizing

DEFAULT_TARGETS_PER_S = (1_000.0, 10_000.0, 100_000.0)
#: On a plateau the highest point is the luckiest one, so a host stops at the first that is close.
_NEAR_BEST = 0.95


def target_rates_of(study: Mapping[str, Any]) -> Sequence[float]:
    given = study.get("target_rate")
    rates = given if isinstance(given, list | tuple) else [given]
    usable = [float(rate) for rate in rates if isinstance(rate, int | float) and rate > 0]
    return usable or DEFAULT_TARGETS_PER_S


def best_point(points: Sequence[Result]) -> Result:
    """The first that gives about the highest rate: in a series, that on the fewest cores."""
    highest = max(point.rate for point in points)
    return next(point for point in points if point.rate >= _NEAR_BEST * highest)


def sizing_of(series: Sequence[Result], targets: Sequence[float], info: RunInfo) -> Sizing | None:
    points = [result for result in series if result.capacity]
    if not points:
        return None
    best = best_point(points)
    rate = best.summary.handshakes_per_s or Estimate(value=best.rate)
    host = info.hosts.get(best.cell.text("host"))
    price = host.price_per_hour if host else None
    remote = best.summary.charged_cpu_us
    if remote and price is not None:
        # The key server's busy cores are priced like the server's own.
        price *= 1 + best.rate * remote.value / 1e6 / best.cores
    rising = [point for point in points if point.cores <= best.cores]
    return Sizing(
        cell=best.cell.without("cores"),
        host_cores=best.cores,
        host_handshakes_per_s=rate,
        cost_per_million=None if price is None else rate.inverse().times(price / 3600 * 1e6),
        needs=[_with_key_server(_need(rising, target), remote) for target in targets],
    )


def _need(points: Sequence[Result], target: float) -> Need:
    counts = [point.cores for point in points]
    hosts, cores = _machines(counts, [point.rate for point in points], target)
    need = Need(target_per_s=target, hosts=hosts, cores=Estimate(value=cores))
    rates = [point.summary.handshakes_per_s for point in points]
    lows = [rate.low for rate in rates if rate and rate.low]
    highs = [rate.high for rate in rates if rate and rate.high]
    if len(lows) == len(highs) == len(points):
        ends = [(hosts, cores), _machines(counts, lows, target), _machines(counts, highs, target)]
        all_hosts, all_cores = zip(*ends, strict=True)
        need.cores = Estimate(value=cores, low=min(all_cores), high=max(all_cores))
        need.hosts_low, need.hosts_high = min(all_hosts), max(all_hosts)
    return need


def _with_key_server(need: Need, cpu_us: Estimate | None) -> Need:
    if cpu_us is None:
        return need
    busy, own = cpu_us.times(need.target_per_s / 1e6), need.cores
    need.key_server_cores = _whole(busy.value)
    need.cores = Estimate(value=own.value + need.key_server_cores)
    if own.low and own.high and busy.low and busy.high:
        need.cores.low = own.low + _whole(busy.low)
        need.cores.high = own.high + _whole(busy.high)
    return need


def _machines(cores: Sequence[int], rates: Sequence[float], target: float) -> tuple[int, int]:
    """The fewest hosts that carry `target`, and the cores in all that they use for it."""
    # As they are shown: a digit that no benchmark can tell must not cost a host.
    shown = [significant(rate) for rate in rates]
    hosts = _whole(target / max(shown))
    each = np.interp(target / hosts, np.maximum.accumulate(shown), cores)
    return hosts, hosts * _whole(float(each))


def _whole(amount: float) -> int:
    """Rounded up, but not for the last bit of a float."""
    return math.ceil(amount * (1 - 1e-9))
