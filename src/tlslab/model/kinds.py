"""The kinds of cell. Each has a runner in measure/kinds/, and its factors in factors.py."""

from dataclasses import dataclass

HANDSHAKE, PRIMITIVE = "handshake", "primitive"


@dataclass(frozen=True)
class Kind:
    name: str
    #: The command that measures it, whose arguments are the values of its first subject factor.
    command: str
    #: The factors that say what work is done.
    subject: tuple[str, ...]
    #: What its rate counts.
    unit: str
    #: The metrics of its rate, and of the CPU time of one unit.
    rate: str
    cpu: str
    #: A generator loads it, so its load has to be found, and it can be sized for a rate.
    is_loaded: bool


KINDS = {
    kind.name: kind
    for kind in (
        Kind(
            HANDSHAKE,
            "run",
            ("scenario",),
            "handshake",
            "handshakes_per_s",
            "server_cpu_us",
            is_loaded=True,
        ),
        Kind(
            PRIMITIVE,
            "speed",
            ("algorithm", "operation"),
            "operation",
            "operations_per_s",
            "operation_cpu_us",
            is_loaded=False,
        ),
    )
}
