"""A trial's window: each host read at its two edges."""

import threading
import time
from collections.abc import Callable

from tlslab.hosts.quota import quota_files
from tlslab.hosts.roles import Roles
from tlslab.hosts.site import Site
from tlslab.hosts.snapshot import Snapshot, take_snapshot
from tlslab.hosts.together import together
from tlslab.measure.observation import Edge, Placement
from tlslab.measure.stage import Stage


class TrialWindow:
    """Load hosts meet here before each step. Messages set them going, never their clocks."""

    def __init__(
        self,
        stage: Stage,
        roles: Roles,
        sites: list[Site],
        placement: Placement,
        *,
        with_counts: bool,
    ) -> None:
        self._stage, self._roles, self._sites = stage, roles, sites
        self._placement, self._with_counts = placement, with_counts
        self._meeting = threading.Barrier(max(1, len(placement.load_cpus)))
        self._processes: dict[Site, dict[str, list[int]]] = {}
        self._quotas: dict[Site, list[str]] = {}
        self._started_s = time.monotonic()
        self.edges: list[Edge] = []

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

    def _find_on(self, site: Site) -> None:
        self._processes[site] = found = self._stage.processes(self._roles, site)
        self._quotas[site] = quota_files(site.host, (pids[-1] for pids in found.values() if pids))

    def _read_edge(self) -> None:
        served = self._stage.checked_counts() if self._with_counts else None
        served_at_s = time.monotonic()
        taken = zip(self._sites, together(self._snapshot, self._sites), strict=True)
        snapshots = {site.name: snapshot for site, snapshot in taken}
        self.edges.append(Edge(snapshots, time.process_time(), served, served_at_s))

    def _snapshot(self, site: Site) -> Snapshot:
        engines = filter(None, (self._stage.equipment, self._stage.equipment.key_server))
        files = [file for one in engines if one.site is site for file in one.access.counter_files]
        cpus = self._placement.cpus_on(site.name)
        return take_snapshot(site.host, self._processes[site], cpus, files, self._quotas[site])
