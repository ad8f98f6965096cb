"""What the benchmarks share. Run them from the checkout's root: `python bench/NAME.py`."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from tlslab.analysis import Estimate
from tlslab.cli.console import ConsoleProgress
from tlslab.hosts.choice import choose_runtime
from tlslab.hosts.host import LocalHost
from tlslab.hosts.runtime import Runtime
from tlslab.model.stack import Stack
from tlslab.stack import ensure_stack, open_stack

# The benchmarks start servers and runs through tests/support/product.py, as the tests do.
sys.path.append(str(Path(__file__).parent.parent / "tests/support"))


def local_runtime() -> Runtime:
    return choose_runtime("local", LocalHost())


def bench_stack() -> Stack:
    """The default stack with h2load, strace and Valgrind, or the one in TLSLAB_TEST_STACK."""
    if named := os.environ.get("TLSLAB_TEST_STACK"):
        return open_stack(named)
    return ensure_stack(["liboqs"], local_runtime(), ConsoleProgress(), tools=["bench"])


def with_interval(found: Estimate | None, form: str = ".2f") -> str:
    if found is None:
        return "not measured"
    bounds = "" if found.low is None else f" ({found.low:{form}}–{found.high:{form}})"
    return f"{found.value:{form}}{bounds}"


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
