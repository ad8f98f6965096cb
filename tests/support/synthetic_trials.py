"""Trials written by hand, and what a reader gets to see of them."""

import csv
import io
import re
from html.parser import HTMLParser
from pathlib import Path

from rich.console import Console

from tlslab.model.cell import Cell
from tlslab.model.folder import Run
from tlslab.model.run import RunInfo
from tlslab.model.trial import Trial
from tlslab.report import results_table, summarise, write_reports

FALCON = "measured as round-3 Falcon-512"
CELL = Cell(factors={"scenario": "rsa2k", "engine": "openssl", "cores": 1})


def trial(status="ok", rate=1000.0, cell=CELL, metrics=(), **fields):
    metrics = {"handshakes_per_s": rate, **dict(metrics)}
    return Trial(cell=cell, status=status, metrics=metrics, **fields)


def run_of(*trials, **info):
    info = RunInfo(id="x", started_at="2026-01-01T00:00:00Z", tlslab_version="0", **info)
    return Run(Path("x"), info, list(trials))


def only_cell(*trials, **info):
    (cell,) = summarise(run_of(*trials, **info)).cells
    return cell


def sweep(rate_at, cores=(1, 2, 4, 8, 16, 32), fields=lambda n: {}):
    return [
        trial(rate=rate_at(n) * wobble, cell=CELL.changed(cores=n), round=number, **fields(n))
        for n in cores
        for number, wobble in enumerate((0.99, 1, 1 / 0.99))
    ]


def said(summary, topic, scenario=None):
    answers = (a for a in summary.answers if a.topic == topic and scenario in (None, a.scenario))
    return " ".join(answer.text for answer in answers)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.html, self.tags, self.text = path.read_text(), [], ""
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def drawn(self, kind):
        """How many paths of this class the charts hold, legends apart."""
        charts = re.findall(r'<svg class="chart".*?<ul class="legend">', self.html, re.S)
        return sum(chart.count(f'<path class="{kind}"') for chart in charts)


def printed(summary):
    console = Console(file=io.StringIO(), width=80)
    console.print(results_table(summary))
    return console.file.getvalue()


def written(run):
    summary = write_reports(run)
    with (run.path / "summary.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return Page(run.path / "report.html"), " ".join(printed(summary).split()), rows
