"""A file past a limit is refused within 2 s of CPU and 200 MB. One at the limits is read."""

import os
import subprocess
import sys

import pytest

from tlslab.importing.cells import MAX_CELLS
from tlslab.importing.table import MAX_COLUMNS, MAX_ROWS, MAX_VALUES
from tlslab.model.folder import read_run

HEADER = "scenario,engine,cores,handshakes_per_s"
IMPORT = ["import", "in.csv", "--out", "run"]
#: For each kind of file, its name and the command that reads it.
READERS = {
    "study": ("study.toml", ["run", "study.toml"]),
    "scenario": ("mine.toml", ["run", "--set", "scenarios=./mine.toml"]),
    "engine": ("engine.toml", ["run", "rsa2k", "--engine", "./engine.toml"]),
    "lab": ("lab.toml", ["run", "rsa2k", "--lab", "lab.toml"]),
    "template": ("own.j2", ["run", "rsa2k", "--template", "haproxy=own.j2"]),
}


#: The time to load Python's modules depends on the host and not on the file, so it is not counted.
CAPPED = """
import resource, time
resource.setrlimit(resource.RLIMIT_DATA, ({memory_mb} * 10**6,) * 2)
from tlslab.cli import main
resource.setrlimit(resource.RLIMIT_CPU, ({cpu_s} + round(time.process_time()),) * 2)
main()
"""


def capped(folder, words, cpu_s=2, memory_mb=200):
    return subprocess.run(
        [sys.executable, "-c", CAPPED.format(cpu_s=cpu_s, memory_mb=memory_mb), *words],
        cwd=folder,
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )


def refusal(folder, kind, text):
    name, words = READERS[kind]
    (folder / name).write_text(text)
    done = capped(folder, [*words, "--dry-run"])
    assert done.returncode == 2, done.stderr[-2000:]
    assert len(done.stderr) < 500
    return done.stderr


@pytest.mark.parametrize("kind", ["study", "scenario", "engine", "lab"])
def test_a_deeply_dotted_key_is_refused_in_every_kind_of_file(tmp_path, kind):
    assert "limit of 16 levels" in refusal(tmp_path, kind, "a." * 100_000 + "a = 1")


STUDIES = {
    "brackets": ("cores = " + "[" * 100_000, "limit of 16 levels"),
    "quoted keys": ("[" + '"a".' * 100_000 + "a]", "limit of 16 levels"),
    "many tables": ("".join(f"k{n}{'.a' * 14}=1\n" for n in range(25_000)), "limit of 50,000"),
    "a long number": ("repeats = 0x" + "f" * 900_000, "limit of 500 letters"),
    "a long duration": (f'duration = "{"1" * 900_000}!"', "is no duration"),
    "a long list": (f'cores = "{"1-4096, " * 100_000}"', "limit of 5,000 entries"),
    "a vast matrix": (f"rates = {[*range(1, 4001)]}\nrequests = {[*range(1, 4001)]}", "trials"),
}


@pytest.mark.parametrize(("text", "cause"), STUDIES.values(), ids=STUDIES)
def test_a_study_past_a_limit_is_refused(tmp_path, text, cause):
    assert cause in refusal(tmp_path, "study", text)


TEMPLATES = {
    "loops": "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    "multiplies": "{{ 'x' * 10**10 }}",
    "a tower of powers": "{{ 9 ** (9 ** (9 + port)) }}",
    "a long config": "{{ 'x' * 2000000 }}",
    "calls itself": "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
}


@pytest.mark.parametrize(("name", "text"), TEMPLATES.items(), ids=TEMPLATES)
def test_a_template_without_end_is_refused(tmp_path, name, text):
    cause = "without end" if name == "calls itself" else "the limit of"
    assert cause in refusal(tmp_path, "template", text)


SHEETS = {
    "rows": (lambda: f"{HEADER}\n" + "rsa2k,card,1,1000\n" * 600_000, "limit of 20,000 rows"),
    "columns": (lambda: HEADER + ",x" * MAX_COLUMNS + "\n", "limit of 500 columns"),
    "values": (lambda: f"{HEADER}\n" + f"a,b,1,5{',' * 1000}\n" * 15_000, "1,000,000 values"),
    "a line": (lambda: f"{HEADER}\r\n😀" + "x" * 16_000_000, "100,000 letters"),
    "empty lines": (lambda: HEADER + "\n" * 16_000_000, "has no figure"),
    "bytes": (lambda: "x" * 17_000_000, "limit of 16 MiB"),
    "cells": (
        lambda: f"{HEADER},at\n" + "".join(f"a,b,1,5,t{n}\n" for n in range(MAX_ROWS)),
        "differ in the column 'at'",
    ),
}


@pytest.mark.parametrize(("make", "cause"), SHEETS.values(), ids=SHEETS)
def test_a_sheet_past_a_limit_is_refused(tmp_path, make, cause):
    (tmp_path / "in.csv").write_text(make())
    done = capped(tmp_path, IMPORT)
    assert done.returncode == 2, done.stderr[-2000:]
    assert cause in done.stderr


def test_a_sheet_at_the_limits_is_imported_and_reported(tmp_path):
    spare = MAX_VALUES // MAX_ROWS - 4
    cells = [(n // 100, n // 10 % 10, n % 10 + 1) for n in range(MAX_CELLS)]
    rows = (
        f"s{scenario},e{engine},{cores},{cores * 1000 + engine * 50 + repeat}{',x' * spare}\n"
        for repeat in range(MAX_ROWS // MAX_CELLS)
        for scenario, engine, cores in cells
    )
    titles = "".join(f",c{n}" for n in range(spare))
    (tmp_path / "in.csv").write_text(f"{HEADER}{titles}\n{''.join(rows)}")
    done = capped(tmp_path, IMPORT, cpu_s=60, memory_mb=800)
    assert done.returncode == 0, done.stderr[-2000:]
    run = read_run(tmp_path / "run")
    assert (len(run.trials), len(run.info.cells)) == (MAX_ROWS, MAX_CELLS)
