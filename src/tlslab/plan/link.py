"""How a study with a link is measured, where it does not say. Pure."""

import math
from collections.abc import Collection
from typing import Any

from tlslab.model.errors import InputError
from tlslab.model.factors import FACTORS, factors_with
from tlslab.model.link import Link, bits_per_s, rtt_ms
from tlslab.model.quantities import FactorValue
from tlslab.model.scenario import Scenario
from tlslab.model.study import Study

#: Far below what one core serves, so that latency is the network's and not a queue's.
_RATE_PER_S = 100
#: Connections share the bandwidth. With this much of it in use, they seldom meet.
_BANDWIDTH_USED = 0.25
#: About the largest post-quantum handshake, with its headers.
_HANDSHAKE_BYTES = 25_000
_REPEATS = 3
#: TCP's fourth try of a SYN comes after 15 s.
_LOSSY_TIMEOUT_S = 30.0
#: How long a connection may wait for lost packets, on average and with room to spare.
_RECOVERY_S = 3.0
#: The unluckiest of them waits about a second at 2% loss.
_TAIL_S_A_LOSS = 50.0


def with_link_defaults(study: Study, scenarios: Collection[Scenario]) -> Study:
    """One light open loop for all cells, so that their latencies compare. Raises InputError.

    A study that counts hosts or takes a profile keeps its peaks, on loopback.
    """
    own = (client.rtt for scenario in scenarios for client in scenario.mix if client.rtt)
    rtt_s = max(map(rtt_ms, (*study.rtt, *own))) / 1000
    slowest = min(filter(None, map(bits_per_s, study.bandwidth)), default=None)
    if not (rtt_s or slowest or any(study.loss)):
        for factor in map(FACTORS.__getitem__, factors_with("link")):
            if study.values(factor) != (factor.default,):
                raise InputError(f"{factor.flag} shows only across a link. Add --rtt 100ms.")
        return study
    if not scenarios:
        return study
    body = max(size or 0 for size in study.response_bytes or [s.response_bytes for s in scenarios])
    requests = max(study.requests or [s.mean_requests for s in scenarios])
    connection_bits = 8 * (_HANDSHAKE_BYTES + body * requests)
    # A link in user space carries about a gigabit with ease.
    bits = min(slowest or math.inf, 1e9)
    rate = max(1, min(_RATE_PER_S, int(_BANDWIDTH_USED * bits / connection_bits)))
    timeout_s = max(study.timeout_s, 20 * rtt_s, _LOSSY_TIMEOUT_S * any(study.loss))
    usual: dict[str, Any] = {"timeout_s": timeout_s}
    stated = study.model_fields_set
    needs_peaks = bool(study.target_rate or study.profile) and "link_at_peak" not in stated
    if needs_peaks or not study.link_at_peak:
        fixed = [one for one in study.rates if not isinstance(one, str)]
        rates = study.rates if fixed else (*study.rates, rate)
        study = study.model_copy(update={"rates": rates, "link_at_peak": False})
    elif "rates" in stated:
        usual["cores"] = (1,)
    else:
        usual |= {"rates": (rate,), "cores": (1,)}
        if "ratio_precision" not in stated:
            usual |= {"repeats": _REPEATS, "ratio_precision": 0.0}
    return study.model_copy(update={k: v for k, v in usual.items() if k not in stated})


def crosses_link(study: Study, rate: FactorValue) -> bool:
    """Whether a cell at that rate is on the study's link, if it has one."""
    return study.link_at_peak or not isinstance(rate, str)


def settling_s(link: Link) -> float:
    """Until connections end as often as they begin. A lost SYN is sent again after a second."""
    return link.connection_s(1) + bool(link.loss)


def draining_s(link: Link) -> float:
    """Until the last connection of a window has ended, on average."""
    return link.connection_s(1) + min(_RECOVERY_S, _TAIL_S_A_LOSS * link.loss)


def connections_in_flight(link: Link, offered_per_s: float, scenario: Scenario) -> int:
    """Room for those that the link's delay and loss keep open."""
    requests = max(client.scenario.requests for client in scenario.mix)
    doublings = ((scenario.response_bytes or 0) // link.first_window_bytes).bit_length()
    lasts_s = link.connection_s(requests + doublings) + _RECOVERY_S * bool(link.loss)
    return math.ceil(2 * offered_per_s * lasts_s)
