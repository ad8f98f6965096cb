"""A step of turns: the CPU time a connection of each cell, with a whole trial's evidence.

A window's edges are moments with nothing in flight, so all the CPU time between them belongs to
the connections that were completed between them.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from tlslab.adapters.generator import TURNS, Outcome, TurnTaker
from tlslab.hosts.snapshot import account
from tlslab.hosts.together import together
from tlslab.measure.evidence.observation import SERVER
from tlslab.measure.evidence.verdict import judge_turns
from tlslab.measure.features import features_of
from tlslab.measure.kinds.handshake_trial import judged_trial
from tlslab.measure.trial.context import TrialContext
from tlslab.measure.trial.load import job_for, jobs_by_host, layout_of, observed
from tlslab.measure.trial.turns import load_in_turns, warm_turns, window_of
from tlslab.measure.trial.window import WindowReader
from tlslab.model.refusal import Refusal
from tlslab.model.stack import Stack
from tlslab.model.trial import ROLE_LABELS, Trial
from tlslab.plan.planner import StepCell

#: By this fraction, a role's work during the turns of others may raise its CPU time.
_MOST_IDLE_WORK = 0.01
#: One late wake-up can fill a short moment, so a longer one has to confirm it.
_IDLE_MOMENTS_S = (0.02, 0.5)
_KEPT_METRICS = ("server_cpu_us", "server_busy_share", "steal_share", "error_share")


@dataclass
class _Seat:
    """One cell's part. It has a result once it is refused or judged."""

    context: TrialContext
    planned: StepCell
    result: Trial | Refusal | None = None

    def prepare(self, seed: int) -> None:
        assert self.planned.load
        context = self.context
        try:
            self.served_first = context.await_server()
        except Refusal as refused:
            self.result = refused
            return
        self.job = job_for(context, load_in_turns(context, self.planned.load), seed)
        layout = layout_of(context, jobs_by_host(context, self.job))
        self.reader = WindowReader(context, layout, with_counts=False)

    def judge(self, outcomes: Mapping[str, Outcome], given_s: float, load_s: float) -> Trial:
        """Raises Refusal."""
        context, window = self.context, self.reader.finish()
        seen = observed(context, self.job, window, outcomes, self.served_first)
        assert seen.outcome.window
        turns_s = given_s or seen.outcome.window.seconds
        counted = replace(seen.outcome.window, seconds=turns_s)
        outcome = replace(seen.outcome, window=counted)
        seen = replace(seen, outcome=outcome, turns_s=turns_s, load_s=load_s)
        trial = judged_trial(context, self.planned, "turns", seen, judge_turns)
        rate = trial.metrics["handshakes_per_s"]
        kept = (*_KEPT_METRICS, *(role.cpu_metric for role in context.supporting))
        trial.metrics = {name: trial.metrics[name] for name in kept}
        if rate and counted.cpu_us:
            trial.metrics["client_cpu_us"] = round(counted.cpu_us / turns_s / rate, 3)
        return trial


def take_turns(
    cells: Sequence[tuple[TrialContext, StepCell]], stacks: Iterable[Stack], seed: int
) -> list[Trial | Refusal]:
    """Loads servers that have been started, and gives a result for each."""
    seats = [_Seat(context, planned) for context, planned in cells]
    for seat in seats:  # these keep clear of the most roles
        roomiest = max(seats, key=lambda other: len(other.context.supporting))
        seat.context.resources.loaders = roomiest.context.resources.loaders
    together(lambda seat: seat.prepare(seed), seats)
    if ready := [seat for seat in seats if not seat.result]:
        try:
            _load(ready, stacks)
        except Refusal as refused:
            for seat in ready:
                seat.result = seat.result or refused
    return [seat.result for seat in seats if seat.result]


def _load(seats: Sequence[_Seat], stacks: Iterable[Stack]) -> None:
    first = seats[0].context
    generator, began_s = first.setup.generator(first.cell), time.monotonic()
    able = (one for one in stacks if TURNS in features_of(generator, one, first.placement))
    if not isinstance(generator, TurnTaker) or not (stack := next(able, None)):
        raise Refusal("unsupported", f"{generator.name} cannot give turns. Use --set turns=false.")
    batched = [replace(seat.job, batch_wakeups=True) for seat in seats]
    if first.setup.study.batch_wakeups and all(map(generator.batches, batched)):
        for seat, job in zip(seats, batched, strict=True):  # one process has one mode
            seat.job = job
    with warm_turns(generator, stack, [(seat.context, seat.job) for seat in seats]) as turns:
        together(lambda seat: seat.reader.find_processes(), seats)
        _refuse_pollers(seats)
        for seat in seats:
            seat.reader.open()
        turns.measure(window_of(first.setup.study))
        for seat in seats:
            seat.reader.close()
        load_s = (time.monotonic() - began_s) / len(seats)
        for seat, outcomes, given_s in zip(seats, turns.outcomes(), turns.given_s, strict=True):
            try:
                seat.result = seat.result or seat.judge(outcomes, given_s, load_s)
            except Refusal as refused:
                seat.result = refused
            seat.context.running.hang_up()  # so that they all end side by side


def _refuse_pollers(seats: Sequence[_Seat]) -> None:
    most = _MOST_IDLE_WORK / max(1, len(seats) - 1)
    suspects = [(seat, SERVER, 0.0) for seat in seats]
    for moment_s in _IDLE_MOMENTS_S:
        if suspects:
            idle = _idle_work([seat for seat, _, _ in suspects], moment_s)
            suspects = [(seat, role, busy) for seat, role, busy in idle if busy > most]
    for seat, role, busy in suspects:
        seat.result = Refusal(
            "unsupported",
            f"the {ROLE_LABELS.get(role, role)} used {busy:.1%} of its cores with no load, which "
            "turns would charge to its connections. Its figures come from whole trials alone.",
        )


def _idle_work(seats: Sequence[_Seat], moment_s: float) -> list[tuple[_Seat, str, float]]:
    """For each, its busiest role, and the fraction of its cores that this used."""
    firsts, found = [seat.reader.snapshots() for seat in seats], []
    time.sleep(moment_s)
    for seat, first in zip(seats, firsts, strict=True):
        last, busy = seat.reader.snapshots(), {}
        for role, own in seat.context.resources.by_role.items():
            idle = account(first[own.placement.name], last[own.placement.name], role)
            busy[role] = idle.used / len(own.allocation.server) if idle else 0.0
        found.append((seat, *max(busy.items(), key=lambda entry: entry[1])))
    return found
