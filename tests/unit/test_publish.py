"""`tlslab publish`: what a site holds, what it never holds, and what it never loses."""

import getpass
import json
import re
import socket

import pytest
from synthetic import synthetic_run, write_run

from tlslab.analysis import summarise
from tlslab.importing import import_csv
from tlslab.model.errors import InputError
from tlslab.model.folder import read_run
from tlslab.model.run import HostFacts
from tlslab.model.stack import Artifact
from tlslab.report.site import publish_runs

PEM = "-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----"


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


@pytest.fixture
def made(tmp_path):
    def make(day, **changes):
        settings = {"scenarios": ["rsa2k"], "cores": [1], "repeats": 3, "noise": 0.1, "seed": day}
        settings["started_at"] = f"2026-03-{day:02}T03:00:00+00:00"
        return synthetic_run(tmp_path / f"run-{day}", **settings | changes)

    return make


def publish(site, *runs):
    return publish_runs([write_run(run) for run in runs], site)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def test_a_site_holds_each_runs_report_and_data_and_no_link_is_dead(site, made):
    run = made(1, histograms=True)
    publish(site, run, made(2))
    assert summarise(read_run(site / "runs/synthetic-1")).cells == summarise(run).cells
    pages = [site / "index.html", *site.glob("history/*.html")]
    links = {
        (page.parent / link).resolve()
        for page in pages
        for link in re.findall(r'href="(?!data:)([^"#]+)', page.read_text())
    }
    assert links == {path.resolve() for path in site.glob("*/**/*.*")} | {pages[0].resolve()}


def test_nothing_private_reaches_any_file_or_file_name(site, made, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "publisher")
    monkeypatch.setattr(socket, "gethostname", lambda: "deskbox.corp.example")
    run = made(
        1,
        factors={"host": ["192.0.2.7", "bigiron"], "option.pin": ["pin-a", "pin-b"]},
        id="grace-1",
        title="publisher's run on deskbox for rack7",
        command="tlslab run '/home/grace/Secret Plans/s.toml' --option hsm.pin=pin-a",
        study={"engines": ["/home/grace/Secret Plans/hsm"], "lab": {"ssh": "linus@rack7"}},
        templates={"haproxy": "bind intranet"},
        outside={"hsm": Artifact(path="/opt/vendor/hsm.so", version="1-grace", sha256="0" * 64)},
        load_hosts={"loader9": HostFacts(machine_id="load-machine-id")},
        caveats=["On bigiron and loader9, linus could not reach [2001:db8::7]:443"],
    )
    run.info.engines = {"openssl": {"name": "openssl", "environment": {"HSM_LOGIN": "hunter2"}}}
    for trial in run.trials:
        trial.reason = f"hunter2: /home/grace/Secret Plans/k.pem holds {PEM} on private-machine-id"
        trial.logs = "logs/intranet"
        trial.counters = {"/dev/vendor/0": 1}
        trial.evidence = {"raw": "intranet", "/opt/vendor/x": [1, "intranet"], "intervals": [3, 4]}
    (write_run(run) / "logs").mkdir()
    (run.path / "logs/server.key").write_text(PEM)
    publish(site, run)
    everything = json.dumps(contents(site))
    private = "publisher deskbox rack7 grace linus Secret Plans hunter2 intranet vendor c2VjcmV0"
    for word in (
        *private.split(),
        "192.0.2",
        "bigiron",
        "loader9",
        "db8::",
        "pin-a",
        "/private/",
        "machine-id",
    ):
        assert word not in everything
    public = read_run(next(site.glob("runs/*")))
    assert len({trial.cell.id for trial in public.trials}) == 4
    assert {trial.cell["host"] for trial in public.trials} == set(public.info.hosts)
    assert public.trials[-1].evidence["intervals"] == [3, 4]


def test_publishing_again_adds_and_changes_nothing_else(site, made):
    publish(site, made(1))
    first = contents(site / "runs/synthetic-1")
    publish(site, made(2))
    both = contents(site)
    assert contents(site / "runs/synthetic-1") == first
    assert "synthetic-1/" in both["index.html"] and "synthetic-2/" in both["index.html"]
    assert publish(site, made(1)) == ["runs/synthetic-1 was already there."]
    assert publish_runs([site / "runs/synthetic-2"], site) == [
        "runs/synthetic-2 was already there."
    ]
    assert contents(site) == both


def test_a_resumed_run_replaces_its_beginning_but_never_the_reverse(site, made):
    for repeats, held in ((2, 2), (4, 4), (1, 4)):
        publish(site, made(1, repeats=repeats))
        assert [folder.name for folder in site.glob("runs/*")] == ["synthetic-1"]
        summary = json.loads((site / "runs/synthetic-1/summary.json").read_text())
        assert summary["cells"][0]["trials"] == held
        assert len(read_run(site / "runs/synthetic-1").trials) == held + 1


def test_runs_that_share_an_id_are_both_kept_and_no_id_leads_out_of_the_site(site, made):
    publish(site, made(1, id="..\\Same"), made(2, id="..\\Same"))
    assert sorted(folder.name for folder in site.glob("runs/*")) == ["same", "same-2"]


def test_a_damaged_run_in_the_site_is_kept_and_named(site, made):
    publish(site, made(1))
    (site / "runs/synthetic-1/trials.jsonl").write_text("damaged\n")
    assert "line 1 is damaged" in publish(site, made(2))[-1]
    assert (site / "runs/synthetic-1/report.html").exists()
    assert "cannot be read" in (site / "index.html").read_text()


def test_a_folder_with_other_files_is_refused_untouched(site, made):
    site.mkdir()
    (site / "index.html").write_text("my own page")
    with pytest.raises(InputError, match="is not a tlslab site"):
        publish(site, made(1))
    assert [entry.name for entry in site.iterdir()] == ["index.html"]
    assert contents(site) == {"index.html": "my own page"}


def test_a_fresh_git_branch_may_become_a_site(site, made):
    (site / ".git").mkdir(parents=True)
    (site / "CNAME").write_text("bench.example.org")
    publish(site, made(1))
    assert contents(site).keys() >= {"CNAME", "index.html", ".nojekyll"}


def test_a_link_out_of_the_site_is_not_followed(site, made, tmp_path):
    publish(site, made(1))
    (site / "history").rename(tmp_path / "elsewhere")
    (site / "history").symlink_to(tmp_path / "elsewhere")
    before = contents(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="holds a link"):
        publish(site, made(2))
    assert contents(tmp_path / "elsewhere") == before


def test_one_unreadable_run_stops_everything_before_the_site_is_made(site, made, tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        publish_runs([write_run(made(1)), tmp_path / "missing"], site)
    assert not site.exists()


def test_history_is_by_hardware_in_order_of_time_with_the_change_point_marked(site, made):
    runs = [made(day, speed=lambda cell, day=day: 1 if day < 4 else 0.6) for day in range(1, 7)]
    other = made(7, hosts={"local": HostFacts(cpu_model="Another CPU")})
    publish(site, other, *runs[::-1])
    name = f"history/{runs[0].info.hosts['local'].fingerprint}-synthetic"
    (cell,) = json.loads((site / f"{name}.json").read_text())["cells"]
    changes = [entry["change"] for entry in cell["runs"]]
    assert changes == [None, None, None, pytest.approx(-0.4, abs=0.02), None, None]
    assert (site / f"{name}.html").read_text().count('<path class="mark"') == 1
    assert len(list(site.glob("history/*.html"))) == 2


def test_imported_names_stay_text_and_join_no_history(site, tmp_path):
    figures = tmp_path / "figures.csv"
    figures.write_text("scenario,engine,cores,handshakes_per_s\n<i>a,<script>b,1,100\n")
    publish_runs([import_csv(figures, tmp_path / "run").run.path], site)
    index = (site / "index.html").read_text()
    assert "&lt;script&gt;b" in index and "<i>" not in index
    assert not list(site.glob("history/*"))
