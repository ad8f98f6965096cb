"""One night: run, compare with this host's history, publish, and write the job's summary."""

import argparse
import os
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

import tlslab
from tlslab.comparing.samples import higher_is_better, sample_run
from tlslab.publishing.public_run import public_run

#: The baseline is the median of so many recent runs, so that no one night sets the bar.
RECENT = 5
COULD_NOT_TELL, FAULT = 3, 70


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/nightly", description=__doc__)
    parser.add_argument("--site", type=Path, default=Path("site"), help="the history, kept")
    parser.add_argument("--out", type=Path, help="tonight's run folder")
    parser.add_argument("--threshold", default="5%", help="the smallest loss that counts")
    parser.add_argument("--fail-on", choices=["regression", "inconclusive"], default="regression")
    parser.add_argument("run", nargs="*", help="after --, what `tlslab run` takes")
    asked = parser.parse_args()
    out = asked.out or Path("runs", f"nightly-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}")

    measured = command("run", *(asked.run or ["nightly"]), "--out", out)
    print(measured.stdout, file=sys.stderr)
    if measured.returncode == 2 or not (out / "summary.json").exists():
        write_summary("## Nothing was measured\n\nThe job's log has the cause.\n")
        return measured.returncode or 1
    # The summary is public, and the site holds public copies.
    tonight = public_run(tlslab.read_run(out, evidence=False))

    sections, statuses = [outcome(tonight)], [measured.returncode]
    if baseline := choose_baseline(tonight, asked.site):
        flags = "--history", asked.site, "--threshold", asked.threshold, "--fail-on", asked.fail_on
        compared = command("compare", baseline.path, out, *flags)
        sections.append(compared.stdout or "The comparison failed; the job's log has the cause.\n")
        statuses.append(compared.returncode)
    else:
        sections.append("The site has no earlier run of these cells on this hardware to compare.\n")
    # A bad night is history too.
    statuses.append(command("publish", out, "--site", asked.site).returncode)
    write_summary("\n".join(sections))
    return worst(statuses)


def worst(statuses: list[int]) -> int:
    """A fault is never taken for a regression, and a regression is never hidden by a doubt."""
    if FAULT in statuses:
        return FAULT
    return 1 if set(statuses) - {0, COULD_NOT_TELL} else max(statuses)


def command(*words: object) -> subprocess.CompletedProcess[str]:
    line = [sys.executable, "-m", "tlslab", *map(str, words)]
    return subprocess.run(line, stdout=subprocess.PIPE, text=True, check=False)


def choose_baseline(tonight: tlslab.Run, site: Path) -> tlslab.Run | None:
    """Of the recent runs with tonight's hardware and cells, the one of median speed.

    Only those that can judge the most cells stand, or a disturbed night would excuse the next.
    """
    recent: list[tlslab.Run] = []
    # A run's id starts with its time.
    for folder in sorted(site.glob("runs/*/"), reverse=True):
        with suppress(tlslab.InputError):
            run = tlslab.read_run(folder, evidence=False)
            is_kin = hardware(run) == hardware(tonight) and subjects(run) & subjects(tonight)
            if is_kin and any(sample.has_figures for sample in sample_run(run).samples):
                recent.append(run)
        if len(recent) == RECENT:
            break
    # Speeds of different studies do not compare.
    alike = [run for run in recent if subjects(run) == subjects(tonight)] or recent[:1]
    if not alike:
        return None
    speeds = [(log_speeds(run), run) for run in alike]
    fullest = max((found.keys() for found, _ in speeds), key=len)
    full = [(fmean(found.values() or [0]), run) for found, run in speeds if found.keys() == fullest]
    return sorted(full, key=lambda entry: entry[0])[len(full) // 2][1]


def log_speeds(run: tlslab.Run) -> dict[str, float]:
    """For each planned cell that can give a verdict, a figure that is higher for a faster run."""
    return {
        s.key: s.mean(s.headline) if higher_is_better(s.headline) else -s.mean(s.headline)
        for s in sample_run(run).samples
        if s.planned and s.headline and s.trusted and not s.standing.failures
    }


def hardware(run: tlslab.Run) -> tuple[str, set[str]]:
    return run.info.origin, {facts.fingerprint for facts in run.info.hosts.values()}


def subjects(run: tlslab.Run) -> set[str]:
    """Publishing renames hosts, so they are left out."""
    return {cell.without("host").id for cell in run.info.cells}


def outcome(run: tlslab.Run) -> str:
    samples = sample_run(run).samples
    measured = sum(sample.has_figures for sample in samples)
    lines = [f"## Run {run.info.id}", "", f"{measured} of {len(samples)} cells were measured.", ""]
    for sample in samples:
        name = f"`{sample.cell.without('host')}`"
        if sample.status in ("failed", "fallback", "overloaded", "pending"):
            lines.append(f"- **{sample.status}**: {name}")
        elif sample.standing.failures:
            lines.append(f"- **failed in {sample.standing.failures} of its trials**: {name}")
    return "\n".join([*lines, ""])


def write_summary(text: str) -> None:
    print(text)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)


if __name__ == "__main__":
    sys.exit(main())
