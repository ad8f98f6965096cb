"""A real run of each released format still opens whole."""

import json
import shutil
from pathlib import Path

import pytest

from tlslab import read_run, summarise
from tlslab.plan.planner import Planner
from tlslab.plan.setup import Setup
from tlslab.report import write_reports

RUNS = sorted((Path(__file__).parents[2] / "fixtures/runs").iterdir())
each_run = pytest.mark.parametrize("folder", RUNS, ids=lambda folder: folder.name)


def holds(now, stored):
    """Keys may be added, and none lost or changed."""
    if isinstance(stored, dict):
        return all(key in now and holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == (pytest.approx(stored, rel=1e-3) if isinstance(stored, float) else stored)


@each_run
def test_everything_that_was_stored_is_read(folder):
    run = read_run(folder)
    lines = (folder / "trials.jsonl").read_text().splitlines()
    assert holds([t.model_dump(mode="json") for t in run.trials], list(map(json.loads, lines)))
    assert holds(run.info.model_dump(mode="json"), json.loads((folder / "run.json").read_text()))


@each_run
def test_its_cells_are_summarised_as_they_were(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "run")
    write_reports(read_run(copy))
    now, then = (json.loads((path / "summary.json").read_text()) for path in (copy, folder))
    assert holds(now["cells"], then["cells"])
    assert any(cell.handshakes_per_s for cell in summarise(read_run(copy)).cells)
    assert "rsa2k" in (copy / "report.html").read_text()


@each_run
def test_its_study_still_plans_the_same_cells_and_is_complete(folder):
    run = read_run(folder)
    setup = Setup.stored(run.info)
    planned = setup.cells({name: len(host.usable_cpus) for name, host in run.info.hosts.items()})
    assert [cell.id for cell in planned] == [cell.id for cell in run.info.cells]
    assert Planner(setup, run.info.cells, run.info.seed).next_step(run.trials) is None
