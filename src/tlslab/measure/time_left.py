"""How long steps should take."""

from collections.abc import Iterable

from tlslab.measure.kinds.handshake_trial import CALIBRATION_S
from tlslab.model.cell import Cell
from tlslab.model.trial import Purpose
from tlslab.plan.setup import Setup


def expected_seconds(setup: Setup, steps: Iterable[tuple[Cell, Purpose]]) -> float:
    study, total_s = setup.study, 0.0
    for cell, purpose in steps:
        generator = setup.generator(cell)
        window_s = study.duration_s if purpose == "measurement" else CALIBRATION_S
        load_s = max(study.warmup_s, generator.shortest_warmup_s) + max(
            window_s, generator.shortest_s
        )
        total_s += 0.5 if purpose == "preflight" else load_s + 0.25
    return total_s
