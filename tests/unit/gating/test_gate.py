"""The gate's rules, on made-up runs."""

import pytest
from synthetic import synthetic_run, write_run

from tlslab.gating.baselines import Baselines, digest_of
from tlslab.gating.gate import Gate
from tlslab.gating.verdict import exit_status, is_still_red
from tlslab.model.errors import InputError
from tlslab.model.run import Baseline, Night, Side
from tlslab.publishing.site import publish_runs


@pytest.fixture
def night(tmp_path, monkeypatch):
    """Judges and publishes one night, whose side has `pace` times the baseline's speed."""
    monkeypatch.setattr(Gate, "_keep", lambda *_: None)  # a made-up stack has no files
    days = iter(range(1, 28))

    def judge(
        pace=None, *, study="nightly", accept=False, spoil=None, target=None, notes=(), **changes
    ):
        day, stacks = next(days), ["baseline", "default"] if pace and not target else ["default"]
        settings = {"stacks": stacks, "cores": [1, 2], "baseline_templates": len(stacks) > 1}
        run = synthetic_run(
            tmp_path / f"run-{day}",
            **{"scenarios": ["rsa2k"], "noise": 0.02, "seed": day} | changes,
            factors={"stack": stacks},
            speed=lambda cell: pace if pace and cell["stack"] == "default" else 1,
            study=settings | ({"target": target} if target else {}),
            started_at=f"2026-03-{day:02}T03:00:00+00:00",
        )
        for trial in run.trials:
            trial.status = (spoil and spoil(trial.cell)) or trial.status
            trial.notes += notes
        write_run(run)
        gate = Gate(study, tmp_path / "site", tmp_path / "kept", run.path)
        outcome = gate.judge(run, threshold=0.05, accept=accept)
        publish_runs([run.path], tmp_path / "site")
        return outcome.night.verdict, exit_status(outcome.night, strict=False)

    return judge


def test_each_study_of_a_site_accepts_its_own_first_sound_night(night):
    assert night(spoil=lambda _: "failed") == ("failed", 1)
    assert [night(), night(1), night(study="scaling")] == [
        ("first", 0),
        ("passed", 0),
        ("first", 0),
    ]


def test_a_night_without_its_baseline_is_no_pass_until_one_is_accepted(night):
    statuses = [night()[1], night()[1], night()[1], night(accept=True)[1], night(1)[1]]
    assert statuses == [0, 3, 3, 0, 0]


@pytest.mark.parametrize(
    "loss",
    [
        {"cores": [1]},
        {"spoil": lambda cell: cell.cores == 2 and "unavailable"},
        {"spoil": lambda cell: cell.cores == 2 and cell["stack"] == "baseline" and "failed"},
    ],
    ids=["left out", "unavailable on both sides", "broken on the baseline"],
)
def test_an_accepted_cell_without_a_figure_is_a_doubt_that_hides_no_regression(night, loss):
    night()
    assert [night(1, **loss), night(0.7, **loss)] == [("unjudged", 3), ("regression", 1)]


def test_a_loss_in_disturbed_trials_is_no_pass(night):
    night()
    found = [night(pace, notes=["disturbed"]) for pace in (1, 0.7)]
    assert found == [("inconclusive", 0), ("unjudged", 3)]


def test_a_site_whose_only_night_is_damaged_does_not_begin_again(night, tmp_path):
    night()
    (tmp_path / "site/runs/synthetic-1/run.json").write_text("{")
    assert [night(), night()] == [("unjudged", 3)] * 2


def test_a_target_stands_against_the_figures_of_the_accepted_night(night):
    paces = (None, 0.3, 0.3, 0.3, 0.3, 1)
    assert [night(pace, target="a.test:443")[1] for pace in paces] == [0, 1, 1, 1, 1, 0]


def side(stack, templates):
    return Side(stack=stack * 12, templates=templates * 12)


@pytest.mark.parametrize(
    ("past", "tonight", "is_red"),
    [
        ([("regression", "ab")], "ab", True),
        ([("regression", "ab"), ("inconclusive", "aa")], "cb", True),
        ([("regression", "ab")], "aa", False),
        ([("regression", "ab")], "ac", False),
        ([("regression", "aa")], "aa", False),
        ([("regression", "ab"), ("passed", "ab")], "ab", False),
    ],
)
def test_noise_does_not_clear_a_regression_whose_cause_is_still_in(past, tonight, is_red):
    baseline = Baseline(side=side("a", "a"), night="0" * 12, cells=[])
    nights = [
        Night(id="1" * 12, gate="2" * 12, side=side(*own), verdict=verdict, baseline=baseline)
        for verdict, own in past
    ]
    assert is_still_red(side(*tonight), nights) == is_red


@pytest.mark.parametrize(
    ("baselines", "out", "site", "flag"),
    [
        ("site/kept", "run", "site", "--baselines"),
        ("link/kept", "run", "site", "--baselines"),
        ("kept", "site/run", "site", "--out"),
        ("mine/file/kept", "run", "site", "--baselines"),
        ("kept", "run", "mine", "--site"),
    ],
)
def test_an_unfit_folder_is_refused_before_anything_is_made(tmp_path, baselines, out, site, flag):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/file").touch()
    (tmp_path / "link").symlink_to("site")
    with pytest.raises(InputError, match=flag):
        Gate(None, tmp_path / site, tmp_path / baselines, tmp_path / out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "mine"]


def test_kept_templates_are_private_and_an_edited_one_is_neither_used_nor_lost(tmp_path):
    kept, texts = Baselines(tmp_path / "kept"), {"haproxy": "# café\n", "nginx": ""}
    kept.keep_templates(texts)
    assert kept.path.stat().st_mode & 0o077 == 0
    (kept.templates(digest_of(texts)) / "haproxy.j2").write_text("# edited")
    assert kept.templates(digest_of(texts)) is None
    kept.keep_templates(texts)
    found = {path.read_text() for path in kept.path.rglob("haproxy.j2")}
    assert kept.templates(digest_of(texts)) and found == {"# edited", texts["haproxy"]}
