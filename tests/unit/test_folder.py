import shutil
import subprocess

import numpy as np
import pytest
from product import CHECKOUT

from tlslab import Cell, InputError, Trial, read_run
from tlslab.model.folder import append_to_run, create_run
from tlslab.model.histogram import Histogram
from tlslab.model.run import RunInfo

INFO = RunInfo(id="x", started_at="2026-01-01T00:00:00+00:00", tlslab_version="0")
CELL = Cell(factors={"scenario": "rsa2k", "engine": "openssl", "cores": 1})


def trial(number):
    return Trial(number=number, cell=CELL, status="ok")


@pytest.fixture
def folder(tmp_path):
    with create_run(tmp_path / "run", INFO) as writer:
        writer.append(trial(1))
        writer.append(trial(2))
    return writer.path


def test_a_line_cut_short_by_a_crash_is_dropped_and_the_rest_kept(folder):
    with (folder / "trials.jsonl").open("a") as file:
        file.write(trial(3).model_dump_json()[:40])
    assert [t.number for t in read_run(folder).trials] == [1, 2]
    with append_to_run(folder) as writer:
        writer.append(trial(4))
    assert [t.number for t in read_run(folder).trials] == [1, 2, 4]


def test_an_existing_run_or_other_files_are_never_overwritten(folder, tmp_path):
    with pytest.raises(InputError, match="already holds a run"), create_run(folder, INFO):
        pass
    with pytest.raises(InputError, match="not an empty folder"), create_run(tmp_path, INFO):
        pass
    assert len(read_run(folder).trials) == 2


def test_two_runs_never_share_a_folder(folder):
    with append_to_run(folder), pytest.raises(InputError, match="in use"), append_to_run(folder):
        pass


def test_damage_and_newer_formats_are_named(folder):
    trials = folder / "trials.jsonl"
    trials.write_text(trials.read_text().replace('"number":2', '"number":'))
    with pytest.raises(InputError, match="line 2 is damaged"):
        read_run(folder)
    (folder / "run.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="Upgrade tlslab"):
        read_run(folder)


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("fault", ["repeats line", "is a trial of another run"])
def test_a_line_that_is_not_the_runs_own_is_refused_with_a_remedy(folder, released, fault):
    if released:
        shutil.copytree(CHECKOUT / "tests/fixtures/runs/format-1", folder, dirs_exist_ok=True)
    own, file = read_run(folder).trials, folder / "trials.jsonl"
    stray = own[-1]
    if "another" in fault:
        stray = stray.model_copy(update={"number": 99, "run": None if released else "y"})
    file.write_text(file.read_text() + stray.model_dump_json() + "\n")
    with pytest.raises(InputError, match=f"line {len(own) + 1} {fault}") as refused:
        read_run(folder)
    subprocess.run(str(refused.value).split("`")[1], shell=True, check=True)
    assert read_run(folder).trials == own


def test_a_cells_id_is_stable_and_ignores_factors_at_their_default():
    assert CELL.id == CELL.changed(server="haproxy", rate="peak").id == "f45f17caa612"
    assert CELL.id != CELL.changed(server="nginx").id


def test_histograms_survive_encoding_and_merge_by_their_counts():
    values = np.random.default_rng(1).lognormal(8, 1.5, 20_000)
    halves = [
        Histogram.decode(Histogram.of(part).encode()) for part in np.split(np.sort(values), 2)
    ]
    merged = Histogram.merge(halves)
    assert merged.total == len(values)
    for percent in (1, 50, 99, 100):
        exact = np.percentile(values, percent, method="inverted_cdf")
        assert merged.percentile(percent) == pytest.approx(exact, rel=1e-3, abs=1)


def test_a_histogram_from_the_rust_library_gives_the_percentiles_that_it_reported():
    histogram = Histogram.decode(
        "HISTFAAAAK54nC1PQQrCQAyMs9kGKWUpVRZBKeJBPHgWT37Fky/xBz6u3/AJnaTd3ZBJMplkj9/fICJ/WU5a/Ya2O0"
        "1vea2V6YMn9jBUoEArOuCMAwTMbkFvuKGoEIkaIwdAS2IPRdWEDD5DYqkxjOQlHT0M00xh05Ai9iNNDhktQYl+aprP"
        "pByrmXwm/XJMpvUc6UsOuHrvg+DuwvQ1CAtb0GlHZUexmeDiQ1qClv+aAcH+C6U="
    )
    assert [histogram.percentile(p) for p in (50, 90, 99, 100)] == [57951, 71167, 74815, 75711]
    with pytest.raises(ValueError, match="damaged"):
        Histogram.decode("SElTVA==")
