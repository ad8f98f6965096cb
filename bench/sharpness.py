"""How sharp and how true ratios are, in real runs with default settings."""

import argparse
import contextlib
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from support import bench_stack, print_table, with_interval

from tlslab import Run, load_study, run_study, summarise
from tlslab.analysis import estimate, paired_ratio
from tlslab.comparing.sides import compare_within
from tlslab.model.metrics import SERVER_CPU
from tlslab.model.summary import Estimate
from tlslab.model.trial import DISTURBED, Purpose

PLAIN, HYBRID = "rsa2k", "x25519mlkem768-rsa2k"
UNLIKE = [PLAIN, HYBRID, "ecdsa-p256", "mlkem768-mldsa65"]
UNCHANGED = '{% extends "haproxy.cfg.j2" %}\n'
#: Wastes CPU time in one scenario.
PLANTED = """{%% block frontend %%}
{%% for _ in range(%d if scenario.name == "rsa2k" else 0) %%}
    http-request set-var(txn.waste) str(abc),sha2(512),hex,sha2(512),hex
{%% endfor %%}
{{ super() }}
{%% endblock %%}
"""
#: Busy for about a third of the time, in spells of seconds.
NEIGHBOUR = """
import random, time
random.seed(%d)
while True:
    time.sleep(random.expovariate(1 / 4))
    end = time.monotonic() + random.expovariate(1 / 2)
    while time.monotonic() < end: pass
"""


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder, self.stack = folder, str(bench_stack().folder)

    def run(self, *scenarios: str, **settings: Any) -> Run:
        settings = {"cores": 1, "stacks": [self.stack]} | settings
        out = Path(tempfile.mkdtemp(dir=self.folder), "run")
        return run_study(load_study(scenarios=list(scenarios), **settings), out)

    def templates(self, rules: int) -> dict[str, list[Path]]:
        old, new = self.folder / "old.j2", self.folder / "new.j2"
        old.write_text(UNCHANGED)
        new.write_text(UNCHANGED + PLANTED % rules)
        return {"haproxy": [old, new]}

    def hybrid(self, runs: int) -> None:
        rows = []
        for host, beside in (("quiet", contextlib.nullcontext), ("a neighbour", neighbour)):
            for _ in range(runs):
                with beside():
                    began_s = time.monotonic()
                    ratio = cpu_ratios(self.run(PLAIN, HYBRID))[HYBRID]
                seconds, width = time.monotonic() - began_s, ratio.half_width or 1
                verdict = "met" if width <= 0.02 and seconds <= 60 else "MISSED"
                rows.append([host, with_interval(ratio, ".3f"), f"{seconds:.0f}", verdict])
        headings = ["host", "ratio", "seconds", "±2% in 60 s"]
        print_table("The hybrid's CPU time over rsa2k's", headings, rows)

    def itself(self, runs: int) -> None:
        both = [self.run(PLAIN, templates=self.templates(0)) for _ in range(runs)]
        verdicts = Counter(compare_within(run).verdict for run in both)
        ratios = [cpu_ratios(run)[PLAIN] for run in both]
        held = sum((ratio.low or 2) <= 1 <= (ratio.high or 0) for ratio in ratios)
        width = statistics.median(ratio.half_width or 1 for ratio in ratios)
        print_table(
            "A server against itself",
            ["runs", "false alarms", "no regression", "intervals that hold 1", "median interval"],
            [[runs, verdicts["regression"], verdicts["no-regression"], held, f"±{width:.1%}"]],
        )

    def planted(self, runs: int) -> None:
        trial_rules = 150
        cost = cpu_ratios(self.run(PLAIN, templates=self.templates(trial_rules)))[PLAIN].value
        templates = self.templates(round(trial_rules * (1 / 0.9 - 1) / (cost - 1)))
        engines = ["openssl", "liboqs"]
        print_finds([self.run(*UNLIKE, engines=engines, templates=templates) for _ in range(runs)])

    def agreement(self, runs: int) -> None:
        print_agreement([self.run(*UNLIKE, engines=["openssl"], repeats=10) for _ in range(runs)])


def print_finds(runs: Sequence[Run]) -> None:
    blamed = Counter(
        cell.cell.subject == PLAIN
        for run in runs
        for cell in compare_within(run).cells
        if cell.verdict == "regression"
    )
    pairs = [one for run in runs for one in summarise(run).comparisons if one.varies == "template"]
    ratios = [(one.cell.subject, one.server_cpu_ratio) for one in pairs if one.server_cpu_ratio]
    loss = statistics.median(1 - 1 / ratio.value for name, ratio in ratios if name == PLAIN)
    held = [not ratio.excludes(1) for name, ratio in ratios if name != PLAIN]
    print_table(
        "A loss planted in one cell of six",
        ["runs", "median loss", "found", "other cells blamed", "their intervals that hold 1"],
        [[len(runs), f"{loss:.1%}", blamed[True], blamed[False], f"{sum(held)} of {len(held)}"]],
    )


def print_agreement(runs: Sequence[Run]) -> None:
    """Each run has both kinds of trial, as the ratio itself moves with the host's state."""
    rows = []
    for name in UNLIKE[1:]:
        sides = [[over_plain(run, name, kind) for run in runs] for kind in ("turns", "measurement")]
        found = (*map(estimate, sides), paired_ratio(*sides))
        rows.append([name, *(with_interval(one, ".3f") for one in found)])
    headings = ["scenario", "turns", "whole trials", "turns ÷ whole (target: within 2%)"]
    print_table("CPU time over rsa2k's, in the same runs", headings, rows)


def over_plain(run: Run, scenario: str, purpose: Purpose) -> float:
    """Step by step, or round by round."""
    logs: dict[tuple[str, int | None], list[float]] = defaultdict(list)
    for trial in run.trials:
        if trial.purpose == purpose and trial.status == "ok" and DISTURBED not in trial.notes:
            when = trial.step if purpose == "turns" else trial.round
            logs[trial.cell.subject, when].append(math.log(trial.metrics[SERVER_CPU] or math.nan))
    shared = (when for name, when in logs if name == scenario and (PLAIN, when) in logs)
    return math.exp(fmean(fmean(logs[scenario, at]) - fmean(logs[PLAIN, at]) for at in shared))


def cpu_ratios(run: Run) -> dict[str, Estimate]:
    """By scenario: of the second template if there is one, else against the first scenario."""
    found = summarise(run).comparisons
    chosen = [one for one in found if one.varies == "template"] or found
    return {one.cell.subject: one.server_cpu_ratio for one in chosen if one.server_cpu_ratio}


@contextlib.contextmanager
def neighbour() -> Iterator[None]:
    loops = []
    for cpu in os.sched_getaffinity(0):
        program = NEIGHBOUR % random.randrange(2**32)
        loops.append(subprocess.Popen([sys.executable, "-c", program], start_new_session=True))
        os.sched_setaffinity(loops[-1].pid, {cpu})
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def main() -> None:
    sizes = {"hybrid": 3, "itself": 40, "planted": 20, "agreement": 14}
    parser = argparse.ArgumentParser(description=__doc__)
    for part, size in sizes.items():
        parser.add_argument(f"--{part}", type=int, metavar="N", help=f"this part alone ({size})")
    chosen = {part: size for part, size in vars(parser.parse_args()).items() if size}
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch))
        for part, size in (chosen or sizes).items():
            getattr(bench, part)(size)


if __name__ == "__main__":
    main()
