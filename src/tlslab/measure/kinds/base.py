"""What the runner of a kind of cell defines."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from tlslab.hosts.host import Host
from tlslab.hosts.topology import Allocation
from tlslab.measure.resources.allocation import allocate_cell
from tlslab.measure.resources.engine_checks import check_available
from tlslab.measure.resources.placements import Placements
from tlslab.measure.resources.resources import Resources
from tlslab.measure.roles.base import SupportingRole
from tlslab.measure.trial.context import TrialContext
from tlslab.model.cell import Cell
from tlslab.model.stack import Stack
from tlslab.model.trial import Purpose, Trial
from tlslab.plan.planner import StepCell
from tlslab.plan.setup import Setup


class KindRunner(ABC):
    """Its methods raise Refusal for a cell that cannot be measured."""

    #: As model/kinds.py declares it.
    name: str

    @abstractmethod
    def check_supported(self, setup: Setup, cell: Cell) -> None:
        """Whether any host could run it."""

    def check_available(self, setup: Setup, cell: Cell, host: Host) -> None:
        check_available(setup, cell, host)

    def roles(self, setup: Setup, cell: Cell) -> list[SupportingRole]:
        return []

    @abstractmethod
    def parts(self, setup: Setup, cell: Cell) -> list[str]:
        """What a stack must hold for it, beside its engines."""

    def allocation(
        self, setup: Setup, cell: Cell, placements: Placements, preferred_nodes: Sequence[int] = ()
    ) -> Allocation:
        beside = (role for role in self.roles(setup, cell) if role.name not in placements.by_role)
        cores = {role.name: role.cores(setup, cell) for role in beside}
        return allocate_cell(setup, cell, placements, cores, preferred_nodes)

    @abstractmethod
    def resources(
        self, setup: Setup, cell: Cell, stack: Stack, placements: Placements
    ) -> Resources: ...

    def make_keys(self, context: TrialContext, keyring: Path) -> None:  # noqa: B027
        """`keyring` is a folder that lasts as long as the run."""

    @abstractmethod
    def preflight(self, context: TrialContext) -> Trial: ...

    def started(self, context: TrialContext, planned: StepCell) -> AbstractContextManager[object]:
        """What stays alive while all the cells of a step have their trials."""
        return contextlib.nullcontext()

    @abstractmethod
    def trial(self, context: TrialContext, planned: StepCell, purpose: Purpose, seed: int) -> Trial:
        """A timed trial with its verdict. Its `elapsed_s` is the time under load."""
