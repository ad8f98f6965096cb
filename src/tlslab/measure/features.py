"""What a stack's generator can do, and the settings of a study that follow from it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tlslab.adapters.generator import TURNS, UNBATCH, Generator
from tlslab.hosts.placement import Placement
from tlslab.hosts.runtime import Launch
from tlslab.model.cell import Cell
from tlslab.model.errors import TlslabError
from tlslab.model.stack import Stack
from tlslab.plan.setup import Setup

#: How a build answers a flag that it does not know.
_BAD_INPUT = 2
#: By the hash of the program.
_listed: dict[str, frozenset[str]] = {}


def features_of(generator: Generator, stack: Stack, placement: Placement) -> frozenset[str]:
    definition = generator.definition
    program = stack.manifest.programs.get(definition.program_name)
    if not definition.lists_features or definition.path or not program:
        return frozenset()
    if program.sha256 not in _listed:
        done = placement.run(stack, Launch([program.path, "--features"]), 60)
        if done.status not in (0, _BAD_INPUT):
            raise TlslabError(
                f"{generator.name} does not start on {placement.name}: {done.complaint}. "
                "See `tlslab doctor`."
            )
        _listed[program.sha256] = frozenset(re.findall(r"[\w-]+", done.stdout))
    return _listed[program.sha256]


def settled(
    setup: Setup, cells: Sequence[Cell], stacks: Mapping[str, Stack], placement: Placement
) -> Setup:
    """Once for a run, so that all cells that are compared are loaded in one way."""
    study, names = setup.study, {c.text("generator") for c in cells if c.declared.is_loaded}
    each = [
        features_of(setup.generators[name], stack, placement)
        for name in names
        for stack in stacks.values()
    ]
    batches = study.batch_wakeups
    if batches is None:
        batches = bool(each) and not study.target and all(UNBATCH in own for own in each)
    turns = study.turns and any(TURNS in own for own in each)
    return replace(setup, study=study.model_copy(update={"batch_wakeups": batches, "turns": turns}))
