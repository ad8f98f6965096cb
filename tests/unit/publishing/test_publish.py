"""`tlslab publish`: what a site holds, what it never holds, and what it never loses."""

import errno
import json
import re
import shutil
from pathlib import Path

import pytest
from synthetic import synthetic_run, write_run

from tlslab.importing import import_csv
from tlslab.model.errors import InputError, TlslabError
from tlslab.model.folder import read_run
from tlslab.model.metrics import SERVER_CPU
from tlslab.model.run import HostFacts
from tlslab.publishing import history as site_history
from tlslab.publishing.site import publish_runs
from tlslab.report import summarise, write_reports

FORMAT_1 = Path(__file__).parents[2] / "fixtures/runs/format-1"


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
    first, second = sorted(folder.name for folder in site.glob("runs/*"))
    assert re.fullmatch("[a-z0-9-]+", first) and second == f"{first}-2"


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
    cell, cpu = json.loads((site / f"{name}.json").read_text())["cells"]
    assert (cpu["metric"], cpu["runs"][3]["change"]) == (SERVER_CPU, pytest.approx(2 / 3, abs=0.05))
    changes = [entry["change"] for entry in cell["runs"]]
    assert changes == [None, None, None, pytest.approx(-0.4, abs=0.02), None, None]
    assert (site / f"{name}.html").read_text().count('<path class="mark"') == 2
    assert len(list(site.glob("history/*.html"))) == 2


def test_imported_names_stay_text_and_join_no_history(site, tmp_path):
    figures = tmp_path / "figures.csv"
    figures.write_text("scenario,engine,cores,handshakes_per_s\n<i>a,<script>b,1,100\n")
    publish_runs([import_csv(figures, tmp_path / "run").run.path], site)
    index = (site / "index.html").read_text()
    assert "&lt;script&gt;b" in index and "<i>" not in index
    assert not list(site.glob("history/*"))


def history(site):
    (file,) = site.glob("history/*.json")
    return json.loads(file.read_text())["cells"][0]["runs"]


def as_first_released(site, run):
    """Puts it there as the first release did: with its reasons, and the pages not yet made."""
    for host in run.info.hosts.values():
        host.machine_id = None
    run = type(run)(site / "runs" / run.info.id, run.info, run.trials)
    write_run(run)
    write_reports(run)
    (site / "tlslab-site.json").write_text('{"format": 1}\n')
    return run.path


def test_an_older_site_is_cleaned_and_keeps_its_figures_and_the_users_files(site, made):
    old = read_run(FORMAT_1)
    old.trials[0].status, old.trials[0].reason = "failed", "haproxy: unknown keyword 'quince'"
    folder = as_first_released(site, old)
    (folder / "notes.txt").write_text("mine")
    assert "quince" in (folder / "report.html").read_text()
    assert f"Cleaned runs/{old.info.id} of" in publish(site, made(1))[-1]
    assert "quince" not in json.dumps(contents(site))
    assert contents(folder)["notes.txt"] == "mine"
    then, now = (
        [(cell.cell.id, cell.status, cell.rate, cell.counters) for cell in summarise(run).cells]
        for run in (old, read_run(folder))
    )
    assert now == then
    page = site / f"history/{old.info.hosts['local'].fingerprint}.html"
    assert old.info.id in page.read_text()
    assert publish(site, made(2)) == ["Added runs/synthetic-2."]


@pytest.mark.parametrize("status", ["client-limited", "overloaded"])
def test_a_cell_that_was_never_ok_is_published_and_stops_no_later_run(site, made, status):
    stuck, new = made(1), made(2)
    for trial in (*stuck.trials[1:], *new.trials[1:]):
        trial.status = status
    as_first_released(site, stuck)
    publish(site, new)
    assert [entry["status"] for entry in history(site)] == [status, status]


def test_a_held_run_that_breaks_the_history_is_named_and_others_go_in(site, made, monkeypatch):
    publish(site, made(1))
    entry = site_history._entry
    monkeypatch.setattr(
        site_history,
        "_entry",
        lambda run, *rest: entry(run, *rest) if run.name[-1] == "2" else 1 / 0,
    )
    assert "Kept runs/synthetic-1 as it is" in publish(site, made(2))[-1]
    assert [entry["run"] for entry in history(site)] == ["synthetic-2"]
    before = contents(site)
    with pytest.raises(ZeroDivisionError):
        publish(site, made(3))
    assert contents(site) == before


@pytest.mark.parametrize("is_new", [True, False], ids=["a new site", "a site with a run"])
def test_a_publish_that_fails_at_any_step_leaves_all_as_it_was(site, made, monkeypatch, is_new):
    if not is_new:
        publish(site, made(1, repeats=2))
    runs = [write_run(made(1))]
    before, replace, left = (contents(site), sorted(site.rglob("*"))), Path.replace, [0]

    def until_full(path, target):
        left[0] -= 1
        if left[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", until_full)
    for steps in range(30):
        left[0] = steps
        try:
            publish_runs(runs, site)
            break
        except TlslabError as error:
            assert "cannot write the site: No space left" in str(error)
        assert (contents(site), sorted(site.rglob("*"))) == before
        assert site.exists() != is_new
    assert steps > 10 and len(read_run(site / "runs/synthetic-1").trials) == 4


def test_a_users_own_index_is_never_replaced(site, made):
    publish(site, made(1))
    (site / "index.html").write_text("my own page")
    before = contents(site)
    with pytest.raises(InputError, match="Rename the file"):
        publish(site, made(2))
    assert contents(site) == before


def test_a_run_folder_that_was_moved_into_the_site_is_not_cleaned_or_listed(site, made):
    publish(site, made(1))
    own = shutil.copytree(FORMAT_1, site / "runs" / read_run(FORMAT_1).info.id)
    assert "is not a public copy" in publish_runs([own], site)[-1]
    assert contents(own) == contents(FORMAT_1)
    assert f"{own.name}/" not in (site / "index.html").read_text()


def test_a_withdrawn_runs_history_goes_with_it(site, made):
    publish(site, made(1, hosts={"local": HostFacts(cpu_model="Withdrawn CPU")}))
    (site / "history/notes.html").write_text("mine")
    shutil.rmtree(site / "runs/synthetic-1")
    publish(site, made(2))
    assert "Withdrawn" not in json.dumps(contents(site))
    assert contents(site)["history/notes.html"] == "mine"


def test_a_run_that_has_lost_its_trials_is_not_published(site, tmp_path):
    run = shutil.copytree(FORMAT_1, tmp_path / "run")
    (run / "trials.jsonl").unlink()
    with pytest.raises(InputError, match="has lost trials"):
        publish_runs([run], site)


@pytest.mark.parametrize("notes", [["lower-bound"], ["lower-bound", "disturbed"]])
def test_a_lower_bound_is_marked_and_makes_no_change_point(site, made, notes):
    runs = [made(day, speed=lambda cell, day=day: 1 if day < 4 else 0.6) for day in range(1, 7)]
    for trial in (trial for run in runs[3:] for trial in run.trials[1:]):
        trial.notes, trial.limited_by = notes, "unknown"
    publish(site, *runs)
    found = [(entry["lower_bound"], entry["change"]) for entry in history(site)]
    assert found == [(False, None)] * 3 + [(True, None)] * 3
    assert next(site.glob("history/*.html")).read_text().count('class="figure">≥ ') == 3
