"""The public copy of a run: the same figures, and nothing private.

Records are scrubbed whole, so a field that is added to them later is covered too.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from tlslab.analysis.compare_differences import template_digest
from tlslab.analysis.contests import DEVICES
from tlslab.model.cell import DEFAULTS, OPTION, Cell, Factor
from tlslab.model.folder import Run
from tlslab.model.run import RunInfo
from tlslab.model.trial import Trial
from tlslab.report.counters import FAMILIES
from tlslab.report.site_private import Redactor, mask_for

#: The rest of an engine's description is its configuration, which may hold anything.
_ENGINE_FIELDS = (
    "name",
    "summary",
    "takes_over",
    "companion",
    "asynchronous",
    "software",
    "library",
    "notes",
)
#: A scenario stays valid with this for the address of the user's service.
_PUBLIC_SERVICE = "service.invalid:80"
_LABELS = ("version", "tlslab_version", "kernel", "cpu_model", "microcode", "name", "scheme")
_DIGESTS = ("digest", "sha256", "nixpkgs_revision")
#: Their values are one of a fixed set, which a user's name may happen to equal.
_FIXED = (
    "status",
    "purpose",
    "limited_by",
    "mode",
    "latency_covers",
    "operation",
    "origin",
    "source",
    "group",
    "signature",
    "cipher",
    "chain",
    "started_at",
)


def public_run(run: Run) -> Run:
    scrubber = _Scrubber(run.info)
    return Run(run.path, scrubber.info(run.info), [scrubber.trial(trial) for trial in run.trials])


class _Scrubber:
    def __init__(self, info: RunInfo) -> None:
        # A host's name in a lab is by default the name that ssh reaches it by.
        hosts = {
            name: f"{role}-{number}"
            for role, names in (("server", info.hosts), ("load", info.load_hosts))
            for number, name in enumerate(names, 1)
            if name != DEFAULTS["host"]
        }
        self._redactor = Redactor.of(info, renamed=hosts)
        self._names: dict[str, dict[Factor, Factor]] = defaultdict(dict)
        self._names["host"].update(hosts.items())
        self._cells: dict[str, Cell] = {}

    def info(self, info: RunInfo) -> RunInfo:
        by_factor = {
            "scenarios": "scenario",
            "stacks": "stack",
            "hosts": "host",
            "load_hosts": "host",
        }
        apart = {"cells", "study", "engines", "templates", *by_factor}
        data = self._record(info.model_dump(mode="json", exclude=apart))
        data["cells"] = [self._cell(cell) for cell in info.cells]
        for field, factor in by_factor.items():
            data[field] = {
                self._name(factor, name): self._record(record.model_dump(mode="json"))
                for name, record in getattr(info, field).items()
            }
        for (name, scenario), own in zip(
            data["scenarios"].items(), info.scenarios.values(), strict=True
        ):
            scenario["backend"] = _PUBLIC_SERVICE if own.service else own.backend
            scenario["path"] = "/"
            scenario["name"] = "-".join(re.findall(r"[A-Za-z0-9_.+]+", name))[:64]
        data["engines"] = {
            self._name("engine", name): self._record(
                {field: engine[field] for field in _ENGINE_FIELDS if field in engine}
            )
            for name, engine in info.engines.items()
        }
        # A lab's description is all addresses and logins, and its hardware is under `hosts`.
        data["study"] = self._redactor.data({k: v for k, v in info.study.items() if k != "lab"})
        self._keep_devices(info, data["engines"].values())
        data["templates"] = {name: template_digest(text) for name, text in info.templates.items()}
        if info.command:
            data["command"] = self._redactor.text(self._without_private_options(info.command))
        return RunInfo.model_validate(data)

    def _keep_devices(self, info: RunInfo, public: Iterable[dict[str, Any]]) -> None:
        """The one option whose default the analysis reads."""
        for engine, copy in zip(info.engines.values(), public, strict=True):
            if isinstance(count := engine.get("options", {}).get(DEVICES, {}).get("default"), int):
                copy["options"] = {DEVICES: {"default": count}}

    def trial(self, trial: Trial) -> Trial:
        apart = {"cell", "evidence", "logs", "histograms", "metrics"}
        data = self._record(trial.model_dump(exclude=apart))
        for performed, original in zip(data["performed_by"], trial.performed_by, strict=True):
            performed["engine"] = self._name("engine", original.engine)
        evidence = self._numbers(trial.evidence) or {}
        kept = {"histograms": trial.histograms, "metrics": trial.metrics, "evidence": evidence}
        return Trial.model_validate(data | kept | {"cell": self._cell(trial.cell)})

    def _record(self, value: Any, field: str = "") -> Any:
        if field == "machine_id":
            return None
        if isinstance(value, dict):
            is_open = field in ("counters", "outside", "programs", "modules")
            return {
                self._key(key, field) if is_open else key: self._record(entry, key)
                for key, entry in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._record(entry, field) for entry in value]
        if not isinstance(value, str) or field in _DIGESTS + _FIXED:
            return value
        if field == "path":
            return self._redactor.text(value.rpartition("/")[2])
        return self._redactor.label(value) if field in _LABELS else self._redactor.text(value)

    def _key(self, key: str, field: str) -> str:
        """The dot in the name of one of our own counters makes no host name of it."""
        family, _, member = key.partition(".")
        is_ours = (
            field == "counters" and family in FAMILIES and member.replace("-", "_").isidentifier()
        )
        return self._redactor.label(key) if is_ours else self._redactor.text(key)

    def _numbers(self, evidence: Any) -> Any:
        """Evidence without its text, which is raw output and may hold anything."""
        if isinstance(evidence, dict):
            kept = ((key, self._numbers(entry)) for key, entry in evidence.items())
            return {self._redactor.text(str(k)): entry for k, entry in kept if entry is not None}
        if isinstance(evidence, list):
            return [self._numbers(entry) for entry in evidence]
        return evidence if isinstance(evidence, int | float) else None

    def _cell(self, cell: Cell) -> Cell:
        if cell.id not in self._cells:
            factors = {name: self._name(name, value) for name, value in cell.factors.items()}
            self._cells[cell.id] = Cell(kind=cell.kind, factors=factors)
        return self._cells[cell.id]

    def _name(self, factor: str, value: Factor) -> Any:
        """A factor's public value. Values that differ stay different, so no two cells merge."""
        names = self._names[factor]
        if value not in names:
            public: Factor = self._redactor.text(value) if isinstance(value, str) else value
            if factor.startswith(OPTION):
                public = self._redactor.data(value, factor)
            elif factor == "stack" and public != value:
                public = f"{factor}-{len(names) + 1}"
            while public in names.values():
                public = f"{public}+"
            names[value] = public
        return names[value]

    def _without_private_options(self, command: str) -> str:
        def masked(match: re.Match[str]) -> str:
            return match[1] + (mask_for(match[2], match[3]) or match[3])

        return re.sub(r"(--(?:option|set) '?([\w.+-]+)=)([^\s']+)", masked, command)
