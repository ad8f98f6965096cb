"""A site's index, and a page of history for each kind of host."""

import json
from collections.abc import Iterator, Sequence
from typing import Literal

from markupsafe import Markup

from tlslab.publishing.history import Entry, HostHistory, Published, Timeline, histories
from tlslab.report.charts.lines import Axis, Line, Point, line_chart
from tlslab.report.formats.comparison import figure_name, number, percent
from tlslab.report.formats.page import environment


def render_pages(runs: Sequence[Published], unreadable: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each file's path in the site, and its content. The same runs give the same bytes."""
    ordered = sorted(runs, key=lambda run: (run.info.started_at, run.name))
    hosts = sorted(histories(ordered), key=lambda host: (host.origin != "measured", host.title))
    functions = {"number": number, "percent": percent, "figure_name": figure_name}
    for host in hosts:
        page = environment().get_template("site/history.html.j2")
        yield f"history/{host.name}.json", _as_json(host)
        yield f"history/{host.name}.html", page.render(functions, host=host, chart=_chart)
    index = environment().get_template("site/index.html.j2")
    yield (
        "index.html",
        index.render(functions, runs=ordered[::-1], hosts=hosts, unreadable=unreadable),
    )


def _chart(line: Timeline) -> Markup:
    placed = list(enumerate(line.shown, 1))
    points = [
        Point(x, e.value, e.low, e.high, _tip(e), _kind(e))
        for x, e in placed
        if e.value is not None
    ]
    marks = [(x - 0.5, percent(e.change)) for x, e in placed[1:] if e.change is not None]
    ticks = {float(x): entry.run.date[:10] for x, entry in placed}
    return line_chart(
        [Line("", points)],
        Axis("runs, oldest first", ticks=ticks, include=(1, len(placed))),
        Axis(figure_name(line.metric, line.cell)),
        marks,
        f"{figure_name(line.metric, line.cell)} of {line.cell}, run by run",
    )


def _kind(entry: Entry) -> Literal["plain", "apart", "bound"]:
    if entry.is_bound:
        return "bound"
    return "plain" if entry.shows_level else "apart"


def _tip(entry: Entry) -> str:
    figure = ("≥ " if entry.is_bound else "") + number(entry.value or 0)
    if entry.low and entry.high:
        figure += f" ({number(entry.low)}–{number(entry.high)})"
    status = "" if entry.sample.status == "ok" else entry.sample.status
    stack = f"stack {entry.sample.stack[:12]}" if entry.sample.stack else ""
    return "\n".join(filter(None, [figure, status, entry.run.date, stack]))


def _as_json(host: HostHistory) -> str:
    cells = [
        {
            **line.cell.factors,
            "metric": line.metric,
            "runs": [
                {
                    "run": entry.run.name,
                    "started_at": entry.run.info.started_at,
                    "stack": entry.sample.stack,
                    "status": entry.sample.status,
                    "value": entry.value,
                    "lower_bound": entry.is_bound,
                    "low": entry.low,
                    "high": entry.high,
                    "change": entry.change,
                }
                for entry in line.entries
            ],
        }
        for line in host.timelines
    ]
    head = {"format": 1, "fingerprint": host.facts.fingerprint, "origin": host.origin}
    return json.dumps(head | {"cells": cells}) + "\n"
