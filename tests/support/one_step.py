"""A run of preflights and then one step of turns, whatever the planner would make of the study.

As a program, for a lab's own network: one_step.py FOLDER SETTINGS_AS_JSON.
"""

import json
import sys
from pathlib import Path
from unittest.mock import patch

from tlslab import load_study, read_run, run_study
from tlslab.model.trial import Load
from tlslab.plan.planner import Planner, Step, StepCell


class InTurns(Planner):
    def next_step(self, trials):
        if len(trials) < len(self.cells):
            return Step([StepCell(self.cells[len(trials)])], "preflight")
        if len(trials) > len(self.cells):
            return None
        assert {trial.status for trial in trials} == {"ok"}, [trial.reason for trial in trials]
        return Step([StepCell(t.cell, Load(connections=32), t) for t in trials], "turns", 7)


def take_turns(folder, **settings):
    with patch("tlslab.measure.runs.Planner", InTurns):
        run_study(load_study(**{"cores": 1, "duration": "600ms"} | settings), Path(folder))
    return turns_in(folder)


def turns_in(folder):
    return [trial for trial in read_run(folder).trials if trial.purpose == "turns"]


if __name__ == "__main__":
    take_turns(sys.argv[1], **json.loads(sys.argv[2]))
