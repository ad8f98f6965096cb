"""A runner for each kind of cell. Nothing else in measure/ asks what kind a cell is."""

from tlslab.hosts.topology import Allocation
from tlslab.measure.discovery import instances_in
from tlslab.measure.evidence.observation import SERVER
from tlslab.measure.kinds.base import KindRunner
from tlslab.measure.resources.placements import Placements
from tlslab.model.cell import Cell
from tlslab.model.refusal import Refusal
from tlslab.plan.setup import Setup

_RUNNERS: dict[str, KindRunner] = {one.name: one for one in instances_in(__name__, KindRunner)}


def runner_of(cell: Cell) -> KindRunner:
    return _RUNNERS[cell.kind]


def allocation(setup: Setup, cell: Cell, placements: Placements) -> Allocation:
    return runner_of(cell).allocation(setup, cell, placements)


def work_by_role(setup: Setup, cell: Cell) -> dict[str, Cell]:
    """The cell itself, and what its supporting roles compute for it."""
    work = {role.name: role.work(setup, cell) for role in runner_of(cell).roles(setup, cell)}
    return {SERVER: cell} | {role: own for role, own in work.items() if own}


def refusal(setup: Setup, cell: Cell, placements: Placements) -> Refusal | None:
    """What can be told without a stack. Finding its resources refuses what a given stack lacks."""
    work = work_by_role(setup, cell)
    try:
        for own in work.values():
            runner_of(own).check_supported(setup, own)
        allocation(setup, cell, placements)
        for role, own in work.items():
            runner_of(own).check_available(setup, own, placements.of_role(role, cell).host)
    except Refusal as refused:
        return refused
    return None
