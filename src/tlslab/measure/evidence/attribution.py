"""Who did the work: from the tracer in preflight, and from counters in timed trials. Pure."""

import contextlib
import json
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from tlslab.model.catalogue import BASELINE
from tlslab.model.engine import Engine
from tlslab.model.scenario import Scenario
from tlslab.model.trial import Performed

#: An engine that did less of an algorithm that it took on is noted `partial`.
WHOLE = 0.95
_COUNTED_BY_ALGORITHM = ("sign", "derive", "encapsulate", "digest", "chain", "encrypt")


@dataclass
class Trace:
    """The tracer's events (native/trace/trace.h), summed."""

    performed: Counter[tuple[str, str]] = field(default_factory=Counter)
    cpu_ns: Counter[str] = field(default_factory=Counter)
    paused: set[str] = field(default_factory=set)
    witnesses: set[str] = field(default_factory=set)

    @classmethod
    def parse(cls, text: str) -> "Trace":
        trace = cls()
        for line in text.splitlines():
            with contextlib.suppress(ValueError):  # the last line may be half written
                match json.loads(line):
                    case {"event": "performed", "algorithm": str(algorithm), "by": str(by)}:
                        trace.performed[algorithm, by] += 1
                    case {"event": "cpu", "operation": str(operation), "cpu_ns": int(cpu_ns)}:
                        trace.cpu_ns[operation] += cpu_ns
                    case {"event": "paused", "operation": str(operation)}:
                        trace.paused.add(operation)
                    case {"event": "witness", "function": str(function)}:
                        trace.witnesses.add(function)
        return trace


def traced_performers(
    trace: Trace, scenario: Scenario, engine: Engine, companion: Engine | None
) -> list[Performed]:
    names = {"default": BASELINE} | {
        e.module.name: e.name for e in (companion, engine) if e and e.module
    }
    found = []
    for algorithm in scenario.algorithms:
        counts: Counter[str] = Counter()
        for (traced, by), count in trace.performed.items():
            name = credited(names.get(by, by), algorithm, engine, trace.witnesses)
            counts[name] += count if traced == algorithm else 0
        found += [
            _performed(scenario, algorithm, name, count / counts.total())
            for name, count in counts.most_common()
            if count
        ]
    return found


def credited(name: str, algorithm: str, engine: Engine, called: Set[str]) -> str:
    """A module that takes a call and calls none of its witnesses used OpenSSL's code."""
    witnesses = set(engine.evidence.witnesses.get(algorithm, ()))
    return BASELINE if name == engine.name and witnesses and not witnesses & called else name


def counter_of(engine: Engine, algorithm: str, operation: str, names: Container[str]) -> str | None:
    """The counter that vouches for a primitive, given the `names` that the module keeps."""
    if not engine.evidence.counter_files:
        return None
    exact = f"{algorithm}.{operation}"
    if exact not in names and operation in _COUNTED_BY_ALGORITHM:
        return algorithm
    # An engine that pauses may compute on the CPU in silence, so only a count proves its work.
    return exact if exact in names or engine.asynchronous else None


def counted_performers(
    traced: Sequence[Performed], scenario: Scenario, engine: str, shares: Mapping[str, float]
) -> list[Performed]:
    """Preflight's findings, with the engine's shares replaced by those that counters show."""
    found = []
    for algorithm in scenario.algorithms:
        entries = [entry for entry in traced if entry.algorithm == algorithm]
        if algorithm in shares:
            share = min(1.0, shares[algorithm])
            other = next((entry.engine for entry in entries if entry.engine != engine), BASELINE)
            entries = [
                _performed(scenario, algorithm, engine, share),
                _performed(scenario, algorithm, other, 1 - share),
            ]
        found += [entry for entry in entries if entry.share > 0]
    return found


def algorithms_of(performed: Iterable[Performed], engine: str) -> tuple[str, ...]:
    return tuple(entry.algorithm for entry in performed if entry.engine == engine)


def is_partial(performed: Iterable[Performed], engine: str, taken_on: Iterable[str]) -> bool:
    shares = {entry.algorithm: entry.share for entry in performed if entry.engine == engine}
    return any(shares.get(algorithm, 0) < WHOLE for algorithm in taken_on)


def lacks_keys(scenario: Scenario, counters: Mapping[str, float]) -> bool:
    """X25519 is a key and a derivation, and a module that counts both must have made both."""
    made, derived = (counters.get(f"X25519.{name}", 0) for name in ("keygen", "derive"))
    return scenario.group == "X25519" and made < WHOLE * derived


def _performed(scenario: Scenario, algorithm: str, engine: str, share: float) -> Performed:
    operation = scenario.operation(algorithm)
    return Performed(operation=operation, algorithm=algorithm, engine=engine, share=round(share, 4))
