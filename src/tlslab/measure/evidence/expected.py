"""What a server must compute for each kind of client. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tlslab.model.algorithms import GROUPS, PRIMITIVES
from tlslab.model.scenario import Scenario

#: The kinds of client.
FULL, RESUMED = "full", "resumed"


@dataclass(frozen=True)
class Work:
    algorithm: str
    operation: str
    #: In one handshake.
    count: int
    #: What it is for, as `Performed.operation` gives it.
    purpose: str
    in_hybrid: bool = False

    @property
    def is_counted(self) -> bool:
        """Whether a module counts it under its algorithm's bare name."""
        return self.operation in PRIMITIVES[self.algorithm].counted_operations


@dataclass(frozen=True)
class Expected:
    by_client: Mapping[str, Sequence[Work]]

    @classmethod
    def of(cls, scenario: Scenario) -> "Expected":
        group = GROUPS[scenario.group]
        exchange = [
            Work(algorithm, operation, 1, "key-exchange", bool(group.parts))
            for algorithm in group.computed
            for operation in PRIMITIVES[algorithm].server_operations
        ]
        signing = [
            Work(scenario.signature, operation, 1, "signature")
            for operation in PRIMITIVES[scenario.signature].server_operations
        ]
        return cls({FULL: [*exchange, *signing], RESUMED: exchange})

    @property
    def work(self) -> list[Work]:
        return list(dict.fromkeys(one for listed in self.by_client.values() for one in listed))

    @property
    def purposes(self) -> dict[str, str]:
        """By algorithm."""
        return {one.algorithm: one.purpose for one in self.work}

    def due(self, algorithm: str, handshakes: Mapping[str, float]) -> float:
        """How far the algorithm's counter must rise, for so many handshakes of each kind."""
        return sum(
            one.count * handshakes[client]
            for client, listed in self.by_client.items()
            for one in listed
            if one.algorithm == algorithm and one.is_counted
        )
