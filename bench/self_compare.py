"""A stack compared with itself on this machine, where every "regression" is a false alarm."""

import itertools
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from support import bench_stack, print_table

from tlslab import Run, load_study, run_study
from tlslab.comparing.result import Comparison
from tlslab.comparing.sides import compare_runs, compare_within
from tlslab.report.formats.comparison import percent

SEPARATE_RUNS, TRIALS, ROUNDS = 4, 5, 12
STUDY = {
    "scenarios": ["rsa2k", "mlkem768-mldsa65"],
    "cores": [1],
    "duration": "500ms",
    "max_warmup": "300ms",
    "connections": 32,
    "runtime": "local",
}


def main() -> None:
    stack = str(bench_stack().folder)
    with tempfile.TemporaryDirectory() as scratch:

        def measure(name: str, stacks: list[str], repeats: int) -> Run:
            study = load_study(stacks=stacks, repeats=repeats, **STUDY)
            return run_study(study, Path(scratch, name))

        runs = [measure(str(number), [stack], TRIALS) for number in range(SEPARATE_RUNS)]
        # A study drops a repeated name, so the second stack is the first spelled another way.
        both = measure("interleaved", [stack, f"{stack}/."], ROUNDS)
    separate = [compare_runs(old, new) for old, new in itertools.permutations(runs, 2)]
    interleaved = [compare_within(both, stacks=o) for o in itertools.permutations(both.info.stacks)]
    print_table(
        "A stack compared with itself: 2 cells, trials of 0.5 s, each pair both ways",
        ["comparison", "trials a side", "verdicts", "largest loss", "median 95% interval"],
        [
            [f"{SEPARATE_RUNS} separate runs", TRIALS, *describe(separate)],
            ["one interleaved run", ROUNDS, *describe(interleaved)],
        ],
    )


def describe(comparisons: list[Comparison]) -> list[str]:
    verdicts = Counter(c.verdict for c in comparisons)
    judged = [ch for c in comparisons for cell in c.cells for ch in cell.changes if ch.verdict]
    width = statistics.median((change.high - change.low) / 2 for change in judged)
    others = (
        f"{count} {verdict}" for verdict, count in verdicts.items() if verdict != "regression"
    )
    return [
        ", ".join([f"{verdicts['regression']} false alarms", *others]),
        percent(min(change.change for change in judged)),
        f"±{width:.1%}",
    ]


if __name__ == "__main__":
    main()
