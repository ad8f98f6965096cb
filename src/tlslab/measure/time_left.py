"""How long steps should take."""

from collections.abc import Iterable, Sequence

from tlslab.measure.kinds.handshake_trial import CALIBRATION_S, LATENCY_S
from tlslab.measure.trial.turns import warmup_of, window_of
from tlslab.model.cell import Cell
from tlslab.model.study import Study
from tlslab.model.trial import Load, Purpose
from tlslab.plan.link import draining_s, settling_s
from tlslab.plan.planner import Planner
from tlslab.plan.setup import Setup
from tlslab.plan.window_length import lengthened

#: What starting and ending a step's programs adds: on this machine, and under Docker or in a lab.
_OVERHEAD_S, _DISTANT_OVERHEAD_S = 0.25, 0.75
#: Taking the samples, and reading them.
_PROFILE_S = 4.0
#: Making a link's networks, and then seeing a steady rate across it.
_LINK_S, _STEADY_S = 0.25, 0.8


def expected_seconds(setup: Setup, steps: Iterable[tuple[Cell, Purpose]]) -> float:
    """A step of several cells is given once for each."""
    study, total_s = setup.study, 0.0
    is_distant = study.lab or study.runtime == "docker"
    for cell, purpose in steps:
        total_s += _DISTANT_OVERHEAD_S if is_distant else _OVERHEAD_S
        generator = setup.generator(cell)
        warmup_s = max(study.warmup_s, generator.shortest_warmup_s)
        if link := setup.link(cell):
            total_s += _LINK_S
            warmup_s = max(warmup_s, settling_s(link), _STEADY_S) + draining_s(link)
        if purpose == "preflight":
            total_s += 0.25
        elif purpose == "turns":
            total_s += warmup_of(study) + window_of(study)
        elif purpose == "profile":
            total_s += warmup_s + _PROFILE_S
        elif purpose == "calibration":
            total_s += warmup_s + max(CALIBRATION_S, generator.shortest_s)
        else:
            latency_s = LATENCY_S if study.batch_wakeups and cell["rate"] == "peak" else 0
            total_s += warmup_s + max(_window_s(study, cell), generator.shortest_s) + latency_s
    return total_s


def _window_s(study: Study, cell: Cell) -> float:
    """A low rate needs a longer one than the study's."""
    if isinstance(rate := cell["rate"], str):
        return study.duration_s
    load = Load(mode="open", connections=1, offered_per_s=rate)
    return lengthened(cell, load, (), study).window_s or study.duration_s


def first_trials_seconds(setup: Setup, cells: Sequence[Cell]) -> float:
    """Until each of these has been checked, calibrated and measured once."""
    steps = Planner(setup, cells, 0).steps_left([])
    before = [step for step in steps if step[1] in ("preflight", "calibration")]
    return expected_seconds(setup, [*before, *((cell, "measurement") for cell in cells)])
