"""How long steps should take."""

from collections.abc import Iterable

from tlslab.measure.kinds.handshake_trial import CALIBRATION_S, LATENCY_S
from tlslab.measure.trial.turns import warmup_of, window_of
from tlslab.model.cell import Cell
from tlslab.model.trial import Purpose
from tlslab.plan.setup import Setup


def expected_seconds(setup: Setup, steps: Iterable[tuple[Cell, Purpose]]) -> float:
    """A step of several cells is given once for each."""
    study, total_s = setup.study, 0.0
    for cell, purpose in steps:
        generator = setup.generator(cell)
        warmup_s = max(study.warmup_s, generator.shortest_warmup_s)
        if purpose == "preflight":
            total_s += 0.5
        elif purpose == "turns":
            total_s += warmup_of(study) + window_of(study) + 0.15
        elif purpose == "calibration":
            total_s += warmup_s + max(CALIBRATION_S, generator.shortest_s) + 0.25
        else:
            latency_s = LATENCY_S if study.batch_wakeups and cell["rate"] == "peak" else 0
            total_s += warmup_s + max(study.duration_s, generator.shortest_s) + latency_s + 0.25
    return total_s
