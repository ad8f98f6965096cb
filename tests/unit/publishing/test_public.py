"""The public copy of a run: a marker word, written wherever a user can write, never gets out."""

import json
import shlex
from pathlib import Path

import pytest
from synthetic import synthetic_run, write_run

from tlslab.importing import import_csv
from tlslab.model.causes import Cause
from tlslab.model.folder import Run, read_run
from tlslab.model.run import HostFacts, Nic
from tlslab.model.stack import Artifact, Package
from tlslab.model.study import load_study
from tlslab.model.trial import Negotiated, Performed
from tlslab.plan.setup import Setup
from tlslab.publishing.public_run import public_run
from tlslab.publishing.site import publish_runs
from tlslab.publishing.words import version
from tlslab.report import summarise
from tlslab.stack.packages.lock import Lock

WORD = "quince"
FORMAT_1 = Path(__file__).parents[2] / "fixtures/runs/format-1"
FILES = {
    "web.toml": 'group = "X25519"\nsignature = "RSA-2048"\nsummary = "quince"\n'
    'aliases = ["quince"]\npath = "/quince"\nbackend = "quince:80"\n',
    "card/engine.toml": 'summary = "quince"\ntakes_over = ["RSA-2048"]\nnotes = ["quince"]\n'
    'parts = ["quince"]\nlibrary = "quince"\nenvironment = {quince = "quince"}\n'
    'module = {name = "quince", path = "quince.so", settings = {quince = "quince"}}\n'
    'options.login = {default = "quince", help = "quince"}\noptions.pin = {default = 1}\n'
    'options.mode = {default = "quince", choices = ["quince", "fast"]}\n'
    "options.quince = {default = 1}\n",
    "quince.j2": "# quince\n",
    "quince.toml": "# quince\n",
}


def run_of(folder, **settings):
    """Described as `tlslab run` describes it, from real files, with made-up trials."""
    setup = Setup.of(load_study(**settings))
    run = synthetic_run(folder / "run", scenarios=["rsa2k"], cores=[1], repeats=1)
    cells = setup.cells({WORD: 1})
    info = run.info.model_copy(
        update={
            "study": setup.study.model_dump(mode="json", exclude_none=True),
            "command": WORD,
            "cells": cells,
            "scenarios": setup.scenarios,
            "engines": {name: e.model_dump(mode="json") for name, e in setup.engines.items()},
            "templates": setup.templates,
            "hosts": {WORD: HostFacts(machine_id=WORD, kernel=f"6.1.0-{WORD}")},
        }
    )
    trials = [t.model_copy(update={"cell": cell}) for cell in cells for t in run.trials]
    for number, trial in enumerate(trials):
        trial.number = number
    return Run(run.path, info, trials)


@pytest.fixture
def marked(tmp_path):
    home = tmp_path / WORD
    (home / "card").mkdir(parents=True)
    for name, text in FILES.items():
        (home / name).write_text(text)
    run = run_of(
        home,
        scenarios=[str(home / "web.toml"), "rsa2k"],
        engines=[str(home / "card"), "openssl"],
        options={"card": {"login": [WORD, f"{WORD}2"], "pin": 90210471, "mode": "fast"}},
        templates={"haproxy": home / "quince.j2"},
        lab=home / "quince.toml",
        backends=f"{WORD}:8080",
        path=f"/{WORD}",
        cores=1,
    )
    info, own = run.info, Artifact(path=f"/{WORD}", version=f"1.2-{WORD}", sha256=WORD)
    info.load_hosts = {f"{WORD}2": HostFacts(nic=Nic(name=WORD, interrupts={WORD: WORD}))}
    info.outside, info.caveats, info.study[WORD] = {f"{WORD}.so": own}, [WORD], WORD
    stack = info.stacks["default"]
    stack.programs[WORD] = stack.modules[f"card-{WORD}"] = own
    stack.parts, stack.packages = [WORD], [Package(name=WORD, version=WORD, sha256=WORD)]
    stack.drift = [WORD, f"{WORD} is {WORD}, not the locked {WORD}."]
    for trial in run.trials:
        trial.reason, trial.logs, trial.notes = WORD, WORD, [WORD, "partial"]
        trial.metrics, trial.histograms = trial.metrics | {WORD: 1}, {WORD: WORD, "wait_us": WORD}
        trial.counters = {WORD: 1, f"operations.{WORD}": 2, f"key_server.{WORD}": 3, "batches": 4}
        trial.evidence = {WORD: 1, "window": {WORD: 1, "errors": WORD, "intervals": [3, 4]}}
        trial.negotiated = Negotiated(group=WORD, signature=WORD, cipher=WORD)
        trial.performed_by = [Performed(operation=WORD, algorithm=WORD, engine=WORD)]
    return run


def published(folder, site):
    publish_runs([folder], site)
    files = (path for path in site.rglob("*") if path.is_file())
    return json.dumps({str(path.relative_to(site)): path.read_text() for path in files}).lower()


def test_no_word_of_the_users_files_or_programs_reaches_the_site(marked, tmp_path):
    everything = published(write_run(marked), tmp_path / "site")
    assert WORD not in everything and "90210471" not in everything


def test_cells_stay_apart_with_their_figures_and_a_copy_of_the_copy_is_the_same(marked):
    public = public_run(marked)
    assert len({cell.id for cell in public.info.cells}) == len(marked.info.cells) == 6
    assert [c.rate for c in summarise(public).cells] == [c.rate for c in summarise(marked).cells]
    trial = public.trials[0]
    assert (trial.cell["host"], trial.cell["option.mode"]) == ("server-1", "fast")
    assert (trial.notes, trial.counters) == (["partial"], {"operations.other": 2, "batches": 4})
    assert trial.evidence == {"window": {"intervals": [3, 4]}}
    assert public_run(public) == public


def test_a_stand_in_cannot_be_guessed_without_the_hosts_private_id(marked):
    here = public_run(marked).info.cells[0]["option.pin"]
    marked.info.hosts[WORD].machine_id = "another"
    assert public_run(marked).info.cells[0]["option.pin"] != here


def test_the_command_names_each_file_after_what_it_defines(marked):
    command = public_run(marked).info.command
    assert shlex.split(command)[:4] == ["tlslab", "run", "web.toml", "rsa2k"]
    for words in ("--engine ./card", "card.mode=fast", "haproxy=my-haproxy.j2", "--lab lab.toml"):
        assert words in command


def test_a_target_is_published_without_its_address_name_or_path(tmp_path):
    run = run_of(
        tmp_path, scenarios="rsa2k", target=f"{WORD}:443", server_name=WORD, path=f"/{WORD}"
    )
    everything = published(write_run(run), tmp_path / "site")
    assert WORD not in everything and "only the client's side was measured" in everything


def test_an_import_is_published_without_its_sources_and_further_columns(tmp_path):
    (tmp_path / f"{WORD}.csv").write_text(
        f"scenario,engine,cores,handshakes_per_s,source,stack,host,{WORD}\n"
        f"rsa2k,card,1,100,{WORD},{WORD},{WORD},{WORD} old\n"
        f"rsa2k,card,1,200,{WORD},{WORD},{WORD},{WORD} new\n"
    )
    run = import_csv(tmp_path / f"{WORD}.csv", tmp_path / WORD).run
    assert WORD not in published(run.path, tmp_path / "site")
    assert len(summarise(public_run(run)).cells) == 2


def test_a_reason_is_its_causes_sentence_or_one_from_its_status_and_limit(marked):
    first, second = marked.trials[:2]
    first.status, first.cause = "failed", Cause.NO_START
    second.status, second.limited_by = "failed", "network"
    reasons = [trial.reason for trial in public_run(marked).trials]
    assert reasons[0] == Cause.NO_START.sentence
    assert reasons[1].startswith("The trial failed.") and "network" in reasons[1]


def test_a_plain_run_keeps_its_command_cells_versions_and_measurements():
    run = read_run(FORMAT_1)
    public = public_run(run)
    # The release that stored it wrote the same flags in another order.
    assert sorted(public.info.command.split(" --")) == sorted(run.info.command.split(" --"))
    for field in ("cells", "id"):
        assert getattr(public.info, field) == getattr(run.info, field)
    assert summarise(public).stacks == summarise(run).stacks
    apart = {"reason", "logs", "evidence"}
    assert [t.model_dump(exclude=apart) for t in public.trials] == [
        t.model_dump(exclude=apart) for t in run.trials
    ]


def test_every_locked_version_is_published_whole():
    lock = Lock.shipped()
    pins = (*lock.packages.values(), *lock.sources.values(), *lock.wheels.values())
    assert [pin.version for pin in pins if version(pin.version) != pin.version] == []
