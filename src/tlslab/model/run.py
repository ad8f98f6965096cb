"""run.json: what was asked, on which stacks and hosts."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel

from tlslab.model.cell import Cell
from tlslab.model.scenario import Scenario
from tlslab.model.stack import Artifact, Manifest
from tlslab.model.trial import FORMAT


class Nic(BaseModel):
    """The interface that a lab's host is measured over."""

    name: str
    driver: str | None = None
    speed_mbps: int | None = None
    mtu: int | None = None
    #: For each of its interrupts, the CPUs that may serve it.
    interrupts: dict[str, str] = {}
    #: Its driver counts traffic past a cloud's allowances.
    has_allowances: bool = False


class HostFacts(BaseModel):
    """What could not be read is null."""

    #: Private: it tells one machine from its twin when a run is resumed, and is never published.
    machine_id: str | None = None
    cpu_model: str | None = None
    microcode: str | None = None
    sockets: int | None = None
    numa_nodes: int | None = None
    cores: int | None = None
    threads: int | None = None
    usable_cpus: list[int] = []
    memory_gb: float | None = None
    kernel: str | None = None
    governor: str | None = None
    turbo: bool | None = None
    smt: bool | None = None
    virtual: bool | None = None
    nic: Nic | None = None
    runtime: str | None = None
    price_per_hour: float | None = None

    @property
    def fingerprint(self) -> str:
        """Equal for hosts with the same hardware, whatever their names and software."""
        memory = None if self.memory_gb is None else round(self.memory_gb)
        hardware = [self.cpu_model, self.sockets, self.cores, self.threads, memory, self.virtual]
        return hashlib.sha256(json.dumps(hardware).encode()).hexdigest()[:12]


class RunInfo(BaseModel):
    format: int = FORMAT
    id: str
    #: UTC, in ISO 8601.
    started_at: str
    tlslab_version: str
    title: str | None = None
    #: "measured", "imported" or "synthetic". The last two are said wherever a figure is shown.
    origin: str = "measured"
    #: The settings of the study, under the keys of a study file. They may hold local paths.
    study: dict[str, Any] = {}
    seed: int = 0
    #: The command that repeats the run.
    command: str | None = None
    runtime: str | None = None
    #: The cells that were planned. Trials may add more: further core counts around a knee.
    cells: list[Cell] = []
    scenarios: dict[str, Scenario] = {}
    #: Each engine as its engine.toml described it. They may hold local paths.
    engines: dict[str, dict[str, Any]] = {}
    #: The user's own, as their definitions described them, each with the `digest` of its files.
    servers: dict[str, dict[str, Any]] = {}
    generators: dict[str, dict[str, Any]] = {}
    #: The user's own config templates, by server. A server's second is under "haproxy.2".
    templates: dict[str, str] = {}
    #: By the values of the cells' `stack` and `host` factors.
    stacks: dict[str, Manifest] = {}
    hosts: dict[str, HostFacts] = {}
    #: A lab's other hosts, by name: those that make load, and its key server.
    load_hosts: dict[str, HostFacts] = {}
    #: Programs and modules that came from the user's installation and not from a stack.
    outside: dict[str, Artifact] = {}
    #: Sentences that qualify the whole run, such as which evidence a `--target` run lacks.
    caveats: list[str] = []
