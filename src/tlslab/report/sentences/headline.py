"""The few sentences that a report opens with: CPU, hosts, money, latency and the best remedy."""

import math
from collections.abc import Iterator, Sequence

from tlslab.analysis.factors import has_engine
from tlslab.analysis.results import grouped
from tlslab.model.cell import Cell
from tlslab.model.summary import Comparison, Estimate, Outcome, Step, Summary
from tlslab.report.sentences.limits import why_bound
from tlslab.report.sentences.names import on_cores, unit_of
from tlslab.report.sentences.steps import (
    TODAY,
    Steps,
    amount,
    is_level,
    is_vague,
    milliseconds,
    need_of,
    span,
)
from tlslab.report.sentences.words import BOUND_WORDS, brief, count, exact, listed, number

#: The table has the others.
_MOST_STEPS = 3
_SAME = "the same"
_TRIPS = {1: "one round trip", 2: "two round trips"}


def headline(summary: Summary) -> list[str]:
    """The first stands alone. Of primitives, it is the first of their answers."""
    if not summary.steps:
        return [f"{a.primitive}: {a.text}" for a in summary.answers if a.primitive][:1]
    steps = Steps(summary)
    told = _told(steps)
    vague = [step for step in told if (ratio := steps.ratio(step)) and is_vague(ratio)]
    sure = [step for step in told if step not in vague]
    costs = [_cost(steps, step, is_first=step is sure[0]) for step in sure]
    costs += [_uncertain(steps, vague)] if vague else []
    sized = [step for step in told if step in sure or steps.is_sized_apart(step)]
    rest = [_hosts(steps, sized) or _no_hosts(steps), _money(steps, sized), _missed(steps, sized)]
    costs, waits = costs or [_today(steps)], list(_latency(steps, told))
    if steps.is_about_waiting:
        said = [*(waits or [_own_wait(steps)]), *costs, *rest]
    else:
        said = [*costs, *rest, *waits]
    return list(filter(None, [*said, _remedy(steps, told)]))


def _told(steps: Steps) -> list[Step]:
    """Where the question is the wait: those that change the round trips, the worst first."""
    known = [step for step in steps.later if steps.ratio(step)]
    trips = {s.cell.id: steps.round_trips(s.latency) if s.latency else 0 for s in known}
    if steps.is_about_waiting and any(trips.values()):
        known = sorted((s for s in known if trips[s.cell.id]), key=lambda s: -trips[s.cell.id])
    return known[:_MOST_STEPS]


def _today(steps: Steps) -> str:
    cell, name = steps.figures(steps.today.cell), steps.name(steps.today)
    unit, rate = unit_of([cell.cell]), brief(cell.rate)
    lead = "Today" if name is TODAY else f"With {name.short}"
    if not cell.total_cpu_us:
        who = "this server" if has_engine(cell.cell) else "the server at this address"
        return f"{lead} {who} completes {rate} {unit}s a second{on_cores(cell.cell)}."
    cost = f"{lead} a {unit} costs this server {brief(cell.total_cpu_us)} µs of CPU"
    if cell.cell["rate"] != "peak":
        return f"{cost}, at {rate} a second."
    return f"{cost}, and it completes {rate} a second{on_cores(cell.cell)}."


def _cost(steps: Steps, step: Step, *, is_first: bool) -> str:
    ratio, name, today = steps.ratio(step), steps.name(step), steps.name(steps.today).short
    assert ratio
    unit, setup = unit_of([step.cell]), steps.setup(step.cell, steps.today.cell)
    subject = f"{name.title}, with {setup}," if setup else name.title
    if not steps.has_cpu:
        level = f"about as many {unit}s a second as"
        claim = level if is_level(ratio) else _against(ratio, f" {unit}s a second", "fewer")
        return f"With {name.short} this server completes {claim} {_as(today)}{_doubt(ratio)}."
    what = f" CPU a {unit}" if is_first else ""
    claim = f"about the same{what} as" if is_level(ratio) else _against(ratio, what)
    whom = " this server" if is_first else ""
    return f"{subject} {name.does('cost')}{whom} {claim} {today}{_doubt(ratio)}."


def _as(today: str) -> str:
    return today if today == TODAY.short else f"with {today}"


def _against(ratio: Estimate, what: str, less: str = "less") -> str:
    """As in "12% more CPU than"."""
    bound = ratio.bound and ("lower" if (ratio.bound == "lower") == (ratio.value > 1) else "upper")
    text = amount(ratio, less=less)
    return f"{BOUND_WORDS[bound]}{text}{what} {'as' if '×' in text else 'than'}"


def _doubt(ratio: Estimate) -> str:
    if ratio.low is None:
        return ", by single trials"
    return f" ({ends})" if (ends := span(ratio, signed=False)) else ""


def _uncertain(steps: Steps, vague: Sequence[Step]) -> str:
    names = [steps.name(step) for step in vague]
    verb = "cost" if names[1:] else names[0].does("cost")
    ratios = [ratio for step in vague if (ratio := steps.ratio(step))]
    ways = {(r.value > 1) == steps.has_cpu if r.excludes(1) else None for r in ratios}
    way = {True: "more", False: "less", None: ""}[ways.pop()] if len(ways) == 1 else ""
    more = "more repeats"
    if precision := steps.summary.precision:
        more = f"about {count(math.ceil(precision.more_s / 60), 'more minute')}"
    return (
        f"How much{f' {way}' if way else ''} {listed(name.short for name in names)} {verb} "
        f"is too uncertain to say; {more} would tell."
    )


def _hosts(steps: Steps, told: Sequence[Step]) -> str:
    today, need = steps.today, need_of(steps.today)
    if not need or not today.sizing or not steps.size(today):
        return ""
    rate = f"{exact(need.target_per_s)} {unit_of([today.cell])}s a second"
    lead = f"At {rate}" if steps.summary.fleet.target_rate else f"For every {rate}"
    own = steps.sized(today)
    if steps.in_hosts and (cores := steps.summary.fleet.cores_per_host):
        own += f" of {count(cores, 'core')}"
    elif steps.in_hosts:
        own += " like the one measured"
    own += "" if steps.name(today) is not TODAY and not told else f" {_as(steps.name(today).short)}"
    sizes = grouped((step for step in told if steps.size(step)), lambda s: _size(steps, s))
    # "The same" must follow today's figure, and no other.
    ordered = sorted(sizes, key=lambda size: (size != _SAME, size[0].isdigit()))
    parts = [f"{size} with {_either(steps, sizes[size])}" for size in ordered]
    text = f"{lead} you need {listed([own, *parts])}"
    if today.sizing.extrapolated:
        text += f", by extrapolation from {count(today.sizing.measured_cores, 'core')}"
    return f"{text}."


def _size(steps: Steps, step: Step) -> str:
    if steps.size(step) == steps.size(steps.today):
        return _SAME
    return "about as many" if steps.is_sized_by_noise(step) else exact(steps.size(step))


def _no_hosts(steps: Steps) -> str:
    """For a reader who asked for them."""
    if not steps.summary.fleet.target_rate:
        return ""
    cell = steps.figures(steps.today.cell)
    if steps.today.sizing:
        return "How many hosts that takes is too uncertain to say; more repeats would tell."
    if cell.cell["rate"] != "peak":
        return "No hosts are counted, because the peak rate was not measured: add --rate peak."
    if not steps.has_cpu:
        return "No hosts are counted, because the server's CPU time is not known."
    why = why_bound(cell) if cell.lower_bound else "it had no core to itself"
    return f"No hosts are counted, because the server was not seen at its limit: {why}."


def _missed(steps: Steps, told: Sequence[Step]) -> str:
    missed = [s for s in (steps.today, *told) if steps.size(s) and steps.misses_objective(s)]
    if not missed:
        return ""
    where = listed(_as(steps.name(step).short) for step in missed)
    return f"The latency objective was missed {where}, so holding it may take more."


def _either(steps: Steps, same: Sequence[Step]) -> str:
    return " or ".join(steps.name(step).short for step in same)


def _money(steps: Steps, told: Sequence[Step]) -> str:
    if (now := steps.cost(steps.today)) is None:
        return ""
    costs = grouped((step for step in told if not steps.is_sized_by_noise(step)), steps.cost)
    parts = [
        f"{steps.money(abs(cost - now))} {'more' if cost > now else 'less'} "
        f"with {_either(steps, same)}"
        for cost, same in costs.items()
        if cost is not None and cost != now
    ]
    bill = f"That is {steps.money(now)} a month"
    if not parts:
        is_alike = told and all(steps.cost(step) == now for step in told)
        return f"{bill} in each case." if is_alike else f"{bill}."
    return f"{bill} {listed([_as(steps.name(steps.today).short), *parts])}."


def _latency(steps: Steps, told: Sequence[Step]) -> Iterator[str]:
    timed = [step for step in told if step.latency and step.latency.added_latency_ms]
    if timed and (paced := steps.today.paced):
        yield f"{_setting(steps, paced)} {listed(_wait(steps, step) for step in timed)}."
        if steps.is_linked:
            return
    if large := [step for step in told if steps.outgrows_window(step)]:
        yield (
            f"With {_either(steps, large)} the handshake outgrows TCP's first window, so expect "
            "users to wait one more round trip."
        )


def _own_wait(steps: Steps) -> str:
    if not (paced := steps.today.paced) or not (latency := steps.latency(paced)):
        return ""
    name, trips = steps.name(steps.today), _trips(steps.figures(paced).round_trips or 0)
    lead = "a handshake" if name is TODAY else f"a handshake with {name.short}"
    # The median connection of a link that resumes is not the one that is timed.
    wait = milliseconds(latency.p50) + ("" if paced["resumed"] else f", which is {trips}")
    return f"{_setting(steps, paced)} {lead} takes {wait}."


def _setting(steps: Steps, paced: Cell) -> str:
    full = " in a full handshake," if paced["resumed"] else ""
    if steps.is_linked:
        return f"Over {steps.link},{full}"
    return f"At {number(float(paced['rate']))} a second,{full}"


def _wait(steps: Steps, step: Step) -> str:
    name, found = steps.name(step), step.latency
    assert found
    text = f"{name.short} {name.does('save' if _saves(found) else 'add')} {_change(steps, found)}"
    if tail_ms := steps.slow_tail(found):
        text += f" at the median but {milliseconds(tail_ms)} at p99"
    if better := step.latency_remedy:
        less = " less" * _saves(better)
        text += f" ({_change(steps, better)}{less} with {steps.setup(better.cell, found.cell)})"
    return text


def _saves(found: Comparison) -> bool:
    added = found.added_latency_ms and found.added_latency_ms.p50
    return bool(added and added.value < 0 and (added.low is None or added.excludes(0)))


def _trips(amount: int) -> str:
    return _TRIPS.get(amount, count(amount, "round trip"))


def _change(steps: Steps, found: Comparison) -> str:
    """What it adds or saves, without a sign."""
    if not found.added_latency_ms:
        return "an unknown wait"
    added, trips = found.added_latency_ms.p50, steps.round_trips(found)
    if trips and (trips < 0) == _saves(found):
        return f"{_trips(abs(trips))} of {milliseconds(added.value / trips)}"
    if added.value and (added.low is None or added.excludes(0)):
        return milliseconds(added.value)
    return f"at most {milliseconds(added.high)}" if added.high and added.high > 0 else "no wait"


def _remedy(steps: Steps, told: Sequence[Step]) -> str:
    """For the step that costs most, of those that have one."""
    helped = [s for s in told or [steps.today] if s.remedy and steps.ratio(s.remedy)]
    if not helped:
        return ""
    sign = 1 if steps.has_cpu else -1
    step = max(helped, key=lambda s: sign * (ratio.value if (ratio := steps.ratio(s)) else 1))
    assert step.remedy
    setup, name = steps.setup(step.remedy.cell, step.cell), steps.name(step)
    size = f", on {sized}" if (sized := steps.sized(step.remedy)) else ""
    if step is steps.today:
        lead = f"The best alternative to {steps.setup(step.cell, step.remedy.cell)} is {setup}"
        return f"{lead}: {_outcome(steps, step.remedy).rpartition(' ')[0]}{size}."
    left = f"{_outcome(steps, step.remedy)} {steps.name(steps.today).short}"
    ratio = steps.ratio(step.remedy)
    is_partial = steps.has_cpu and ratio and ratio.value > 1 and ratio.excludes(1)
    joint = ", which cuts the cost to" if is_partial else ":"
    return f"The best remedy for {name.short} is {setup}{joint} {left}{size}."


def _outcome(steps: Steps, remedy: Outcome) -> str:
    ratio = steps.ratio(remedy)
    assert ratio
    what, less = (" CPU", "less") if steps.has_cpu else (f" {unit_of([remedy.cell])}s", "fewer")
    if ratio.low is None or ratio.excludes(1):
        return _against(ratio, what, less)
    return f"about as {'much' if steps.has_cpu else 'many'}{what} as"
