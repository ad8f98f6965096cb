"""What is declared once reaches every report."""

import json
from dataclasses import replace

import pytest
from synthetic import write_run
from synthetic_trials import CELL, only_cell, run_of, trial, written
from typer.testing import CliRunner

from tlslab import read_run, summarise
from tlslab.cli.app import app
from tlslab.comparing.sides import compare_runs
from tlslab.model.metrics import METRICS, Metric
from tlslab.model.notes import NOTES
from tlslab.model.trial import RETRIED, Performed
from tlslab.publishing.public_run import public_run
from tlslab.report.formats.comparison import to_json


def stored(folder, *trials):
    run = replace(run_of(*trials), path=folder / "run")
    write_run(run)
    return run


def test_a_new_metric_reaches_the_public_page_and_the_csv(tmp_path, monkeypatch):
    twice = Metric("twice_ms", "twice", "ms", "", derive=lambda t: 2 * t.metrics["stall_ms"])
    for metric in (Metric("stall_ms", "stall", "ms", ""), twice):
        monkeypatch.setitem(METRICS, metric.name, metric)
    page, _, (row,) = written(public_run(stored(tmp_path, trial(metrics={"stall_ms": 321}))))
    assert (row["stall_ms"], row["twice_ms"]) == ("321", "642")
    assert all(text in page.text for text in ("stall ms", "twice ms", "321", "642"))


def test_every_charged_metric_counts_against_the_rate(monkeypatch):
    monkeypatch.setitem(METRICS, "hsm_us", Metric("hsm_us", "HSM", "µs", "", charged=True))
    cell = only_cell(
        trial(metrics={"server_cpu_us": 1000, "hsm_us": 600, "key_server_cpu_us": 400})
    )
    figures = (cell.charged_cpu_us, cell.total_cpu_us, cell.ranking_rate)
    assert [figure.value for figure in figures] == pytest.approx([1000, 2000, 500])


@pytest.mark.parametrize("note", ["fewer-resumed", "fewer-requests"])
def test_a_note_of_other_work_is_explained_published_and_compared(tmp_path, note):
    run = public_run(stored(tmp_path, trial(notes=[note])))
    assert NOTES[note].meaning in written(run)[0].text
    (cell,) = json.loads(to_json(compare_runs(run_of(trial()), run)))["cells"]
    assert cell["remarks"] == [f"Only the new side is noted {note}."]


def test_a_cell_does_not_take_the_notes_of_trials_that_were_taken_again():
    assert {NOTES[name].from_trials for name in RETRIED} == {"never"}
    assert only_cell(trial(notes=["host-fault"]), trial(), trial(notes=["own"])).notes == ["own"]


def test_a_published_engine_keeps_its_build_of_the_server():
    engines = {"qat-engine": {"programs": {"haproxy": "haproxy-engine", "quince": "quince"}}}
    public = public_run(run_of(trial(), engines=engines))
    programs = public.info.engines["qat-engine"]["programs"]
    assert programs["haproxy"] == "haproxy-engine"
    assert "quince" not in str(programs)
    assert public_run(public).info.engines == public.info.engines


def test_an_imported_cell_that_did_little_work_is_not_ranked(tmp_path):
    idle = trial(cell=CELL.changed(engine="gpu"), limited_by="server-cpu")
    idle.performed_by = [
        Performed(operation="signature", algorithm="RSA-2048", engine="gpu", share=0.1)
    ]
    written(stored(tmp_path, trial(limited_by="server-cpu"), idle))
    words = ["import", str(tmp_path / "run/summary.csv"), "--out", str(tmp_path / "again")]
    assert CliRunner().invoke(app, words).exit_code == 0
    summary = summarise(read_run(tmp_path / "again"))
    assert [cell.counts for cell in summary.cells] == [True, False]
    assert summary.speedups == []


def test_an_import_is_held_to_the_declared_bounds_of_a_factor(tmp_path):
    sheet = tmp_path / "figures.csv"
    sheet.write_text("scenario,engine,cores,template,handshakes_per_s\nrsa2k,openssl,1,200,1000\n")
    refused = CliRunner().invoke(app, ["import", str(sheet), "--out", str(tmp_path / "run")])
    assert "Write a whole number from 1 to 100." in f"{refused.exception} {refused.output}"
