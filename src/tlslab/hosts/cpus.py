"""Lists of CPUs, as the kernel and the programs that pin to them write them."""

from collections.abc import Iterable


def parse_cpus(text: str) -> list[int]:
    """The kernel's list format: 0-3,8."""
    spans = (span.partition("-") for span in text.strip().split(",") if span)
    return [cpu for low, _, high in spans for cpu in range(int(low), int(high or low) + 1)]


def cpu_list(cpus: Iterable[int]) -> str:
    return ",".join(map(str, cpus))
