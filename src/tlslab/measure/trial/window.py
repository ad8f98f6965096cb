"""A trial's window: each host read at its two edges."""

import threading
import time
from collections.abc import Callable

from tlslab.hosts.placement import Placement
from tlslab.hosts.quota import quota_files
from tlslab.hosts.roles import RoleProcesses
from tlslab.hosts.snapshot import Snapshot, take_snapshot
from tlslab.hosts.together import together
from tlslab.measure.evidence.observation import Layout, WindowSnapshot
from tlslab.measure.trial.context import TrialContext


class WindowReader:
    """Load hosts meet here before each step. Messages set them going, never their clocks."""

    def __init__(
        self,
        context: TrialContext,
        roles: RoleProcesses,
        placements: list[Placement],
        layout: Layout,
        *,
        with_counts: bool,
    ) -> None:
        self._stage, self._roles, self._sites = context, roles, placements
        self._layout, self._with_counts = layout, with_counts
        self._meeting = threading.Barrier(max(1, len(layout.load_cpus)))
        self._processes: dict[Placement, dict[str, list[int]]] = {}
        self._quotas: dict[Placement, list[str]] = {}
        self._started_s = time.monotonic()
        self.edges: list[WindowSnapshot] = []

    @property
    def elapsed_s(self) -> float:
        """Since the load began."""
        return time.monotonic() - self._started_s

    def begin(self) -> None:
        self._meeting.wait()
        self._started_s = time.monotonic()

    def find_processes(self) -> None:
        self._once(self._find_processes)

    def open(self) -> None:
        self._once(self._read_edge)

    def close(self) -> None:
        self._once(self._read_edge)

    def abort(self) -> None:
        self._meeting.abort()

    def _once(self, step: Callable[[], None]) -> None:
        if self._meeting.wait() == 0:
            step()
        self._meeting.wait()

    def _find_processes(self) -> None:
        together(self._find_on, self._sites)

    def _find_on(self, placement: Placement) -> None:
        self._processes[placement] = found = self._stage.processes(self._roles, placement)
        self._quotas[placement] = quota_files(
            placement.host, (pids[-1] for pids in found.values() if pids)
        )

    def _read_edge(self) -> None:
        served = self._stage.checked_counts() if self._with_counts else None
        served_at_s = time.monotonic()
        taken = zip(self._sites, together(self._snapshot, self._sites), strict=True)
        snapshots = {placement.name: snapshot for placement, snapshot in taken}
        self.edges.append(WindowSnapshot(snapshots, time.process_time(), served, served_at_s))

    def _snapshot(self, placement: Placement) -> Snapshot:
        engines = filter(None, (self._stage.resources, self._stage.resources.key_server))
        files = [
            file
            for one in engines
            if one.placement is placement
            for file in one.access.counter_files
        ]
        cpus = self._layout.cpus_on(placement.name)
        return take_snapshot(
            placement.host, self._processes[placement], cpus, files, self._quotas[placement]
        )
