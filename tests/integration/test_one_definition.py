"""A factor and a metric that are declared in one place reach the flags, the run and the pages."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from product import CHECKOUT, measure, template, tlslab

FACTOR = """_DECLARED = (
    Factor(
        name="padding", key="paddings", flag="--padding", kinds=(HANDSHAKE,), default=0,
        **_count(0, 999), in_scenario=True, text=lambda count: f"{count} letters of padding",
        help="Letters added to each response.",
    ),
"""
METRIC = """
def _per_core_second(trial):
    cpu_us = trial.metrics.get(SERVER_CPU)
    return 1e6 / cpu_us if cpu_us else None


declare(Metric("thrift", "thriftiness", "1/s", "a CPU second's worth", derive=_per_core_second))
"""


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    """The environment of a tlslab with those two declarations, and no other change."""
    package = tmp_path_factory.mktemp("source") / "tlslab"
    shutil.copytree(CHECKOUT / "src/tlslab", package)
    (package / "data").symlink_to(CHECKOUT)
    factors, metrics = package / "model/factors.py", package / "model/metrics.py"
    factors.write_text(factors.read_text().replace("_DECLARED = (\n", FACTOR))
    metrics.write_text(metrics.read_text() + METRIC)
    return {"PYTHONPATH": str(package.parent)}


@pytest.fixture(scope="module")
def run(stack, changed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    body = 'ok{{ "x" * scenario.padding }}'
    answer = f"http-request return status 200 content-type text/plain string {body}\n"
    own = template(folder, "haproxy", frontend=answer)
    return measure(stack, folder / "run", "rsa2k", "--padding", "0, 98", *own, environment=changed)


def test_a_new_factor_has_its_flag_and_changes_what_the_server_does(changed, run):
    assert "--padding" in tlslab("run", "--help", environment=changed).stdout
    trials = map(json.loads, (run.folder / "trials.jsonl").read_text().splitlines())
    plain, padded = (trial for trial in trials if trial["purpose"] == "preflight")
    for trial, body in ((plain, "ok"), (padded, "ok" + "x" * 98)):
        assert f"string {body}\n" in (run.folder / trial["logs"] / "haproxy.cfg").read_text()
    assert run.cell(padding=0)["id"] == "f45f17caa612"  # as it was before the factor existed
    assert "--padding 0,98" in json.loads((run.folder / "run.json").read_text())["command"]


def test_both_reach_the_summary_the_table_the_page_and_a_site(changed, run, tmp_path):
    assert tlslab("publish", run.folder, "--site", tmp_path, environment=changed).returncode == 0
    (published,) = tmp_path.glob("runs/*/summary.json")
    for folder in (run.folder, Path(published).parent):
        cell = json.loads((folder / "summary.json").read_text())["cells"][1]
        assert cell["padding"] == 98
        cpu_us = cell["server_cpu_us"]["value"]
        assert cell["metrics"]["thrift"]["value"] == pytest.approx(1e6 / cpu_us, rel=0.01)
        rows = csv.DictReader((folder / "summary.csv").read_text().splitlines())
        assert {"padding", "thrift"} <= set(rows.fieldnames)
        page = (folder / "report.html").read_text()
        assert "98 letters of padding" in page
        assert "thriftiness" in page.lower()
