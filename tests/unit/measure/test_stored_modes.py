"""Runs of format 1 keep the way in which they were loaded."""

from pathlib import Path

from tlslab import read_run
from tlslab.analysis.format_1 import judged_again
from tlslab.plan.setup import Setup

OLD = read_run(Path(__file__).parents[2] / "fixtures" / "runs" / "format-1")


def test_an_old_run_goes_on_without_turns_in_its_own_mode():
    hosts = {name: h.model_copy(update={"machine_id": "1"}) for name, h in OLD.info.hosts.items()}
    for batched in (False, True):
        changes = {"hosts": hosts, "study": OLD.info.study | {"batch_wakeups": batched}}
        study = Setup.stored(OLD.info.model_copy(update=changes)).study
        assert (study.turns, study.ratio_precision, study.batch_wakeups) == (False, 0, batched)


def test_an_old_trial_was_batched_where_tlsload_gave_no_latency():
    timed = next(
        t for t in OLD.trials if t.purpose == "measurement" and t.histograms.get("latency_us")
    )
    load = timed.load.model_copy(update={"latency_covers": None})
    untimed = timed.model_copy(update={"load": load, "histograms": {}})
    assert [judged_again(trial).load.batched for trial in (timed, untimed)] == [False, True]
