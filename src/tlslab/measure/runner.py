"""Carrying out the planner's steps, one after another, and storing each."""

import re
import shutil
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from tlslab.hosts.placement import Placement
from tlslab.hosts.ssh import HostLostError
from tlslab.hosts.together import together
from tlslab.measure.kinds.handshake import CALIBRATION_S, timed_trial
from tlslab.measure.kinds.handshake_preflight import preflight
from tlslab.measure.kinds.primitive import preflight_primitive, timed_primitive
from tlslab.measure.kinds.support import refusal
from tlslab.measure.resources.keys import Keyring, Keys
from tlslab.measure.resources.placements import Placements
from tlslab.measure.resources.resources import find_resources
from tlslab.measure.trial.context import TrialContext
from tlslab.model.causes import Cause
from tlslab.model.cell import Cell
from tlslab.model.errors import HostFaultError
from tlslab.model.folder import RunWriter
from tlslab.model.kinds import HANDSHAKE
from tlslab.model.progress import Progress
from tlslab.model.refusal import Refusal
from tlslab.model.stack import Stack
from tlslab.model.trial import DISTURBED, MEASURED, Purpose, Status, Trial
from tlslab.plan.planner import Planner, Step
from tlslab.plan.setup import Setup

_KEPT = (".log", ".cfg", ".conf", ".cnf", ".lua", ".js")
_MOST_LOG_BYTES = 1 << 20
#: The pauses before each further attempt to reach a lost host.
_RECONNECT_PAUSES_S = (1, 3, 9)
_USUAL_CAUSES: dict[Status, Cause] = {
    "unsupported": Cause.UNSUPPORTED,
    "unavailable": Cause.UNAVAILABLE,
}


@dataclass
class Runner:
    setup: Setup
    stacks: Mapping[str, Stack]
    placements: Placements
    scratch: Path
    progress: Progress
    _warned: set[str] = field(default_factory=set)
    _began_s: float = 0.0

    def run(self, planner: Planner, writer: RunWriter, trials: list[Trial]) -> None:
        """Adds to `trials` until the planner has no step left."""
        began_s, expected_s = time.monotonic(), 0.0
        refused = {cell.id for cell in planner.cells if self._refusal(cell)}
        while step := planner.next_step(trials):
            if step.cell.id not in refused:
                left = (entry for entry in planner.steps_left(trials) if entry[0].id not in refused)
                step_s = expected_seconds(self.setup, [(step.cell, step.purpose)])
                done_s = time.monotonic() - began_s
                # The guess is corrected by how the steps so far compared with theirs.
                pace = (done_s + 5) / (expected_s + 5)
                left_s = max(step_s, expected_seconds(self.setup, left)) * pace
                self.progress.update(_activity(step), done_s, left_s)
                expected_s += step_s
            self._reach(step.cell)
            number = max((trial.number for trial in trials[-1:]), default=0) + 1
            trial, said = self._carry_out(step, number, planner.seed, writer.path)
            writer.append(trial)
            trials.append(trial.model_copy(update={"evidence": {}}))
            if trial.status in ("failed", "fallback") and "short-window" not in trial.notes:
                words = f" It said: {said}" if said else ""
                self._warn(f"{trial.cell}: {trial.status}: {trial.reason}{words}", trial.cell.id)
            elif DISTURBED in trial.notes and step.purpose == "measurement":
                self._warn(f"Disturbed trials are taken again: {trial.reason}", DISTURBED)
        self.progress.finish()

    def _refusal(self, cell: Cell) -> Refusal | None:
        return refusal(self.setup, cell, self.placements)

    def _reach(self, cell: Cell) -> None:
        for pause_s in (*_RECONNECT_PAUSES_S, None):
            try:
                together(lambda placement: placement.connect(), self.placements.of(cell))
            except HostLostError as error:
                if pause_s is None or error.is_final:
                    raise
                self.progress.say(f"{error} Trying again in {pause_s} s.")
                time.sleep(pause_s)
            else:
                return

    def _carry_out(self, step: Step, number: int, seed: int, run_folder: Path) -> tuple[Trial, str]:
        """The trial, and what a program said if it failed."""
        folder, said = self.scratch / "trial", ""
        started_at = datetime.now(UTC).isoformat(timespec="milliseconds")
        self._began_s = time.monotonic()
        trial = Trial(cell=step.cell, purpose=step.purpose, status="failed", load=step.load)
        try:
            try:
                trial = self._measure(step, folder, seed + number)
            except Refusal as refused:
                trial.status, trial.reason, said = refused.status, refused.reason, refused.said
                trial.cause = refused.cause or _USUAL_CAUSES.get(refused.status)
                if trial.cause in (Cause.TOOL_FAILED, Cause.HOST_FAULT):
                    trial.notes.append("host-fault")
                if refused.status == "failed":  # a lost host first shows as some role's silence
                    together(lambda placement: placement.check(), self.placements.of(step.cell))
            if trial.status not in _USUAL_CAUSES:
                together(partial(_require_room, folder), self.placements.of(step.cell))
        except HostLostError as error:
            trial.status, trial.cause, trial.notes = "failed", Cause.LOST_HOST, ["lost-host"]
            trial.reason = f"{error} Check that host and its network."
        if said:
            folder.mkdir(exist_ok=True)
            (folder / "failure.log").write_text(said + "\n", errors="replace")
        if folder.exists():
            trial.logs = _keep_logs(folder, run_folder, trial, number)
            shutil.rmtree(folder)
        load_s, trial.elapsed_s = trial.elapsed_s, round(time.monotonic() - self._began_s, 3)
        if load_s:
            trial.metrics["overhead_s"] = round(trial.elapsed_s - load_s, 3)
        trial.number, trial.round, trial.started_at = number, step.round, started_at
        return trial, said

    def _measure(self, step: Step, folder: Path, seed: int) -> Trial:
        cell = step.cell
        if step.purpose == "preflight" and (refused := self._refusal(cell)):
            raise refused
        if not (stack := self.stacks.get(cell.text("stack"))):
            raise Refusal("unavailable", "it could not run when the run began. Start a new run.")
        resources = find_resources(self.setup, cell, stack, self.placements)
        if step.blocked:
            raise step.blocked
        keys = Keys()
        if cell.kind == HANDSHAKE and not self.setup.study.target:
            signature, keyring = self.setup.scenario(cell).signature, Keyring(self.scratch / "keys")
            keys = keyring.keys(signature, cell.text("chain"), resources, stack)
        with ExitStack() as claims:
            for placement in self.placements.of(cell):
                warn = partial(self._warn, topic=placement.name)
                claims.enter_context(placement.claim(resources.cpus_on(placement), warn))
            self._began_s = time.monotonic()  # waiting for another run is not this trial's time
            together(lambda placement: placement.clear(), self.placements.of(cell))
            folder.mkdir()
            context = TrialContext(
                self.setup, cell, resources, stack, keys.server, folder, keys.key_server
            )
            if step.purpose == "preflight":
                return (
                    preflight(context) if cell.kind == HANDSHAKE else preflight_primitive(context)
                )
            if cell.kind == HANDSHAKE:
                return timed_trial(context, step, seed)
            return timed_primitive(context, step)

    def _warn(self, message: str, topic: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            self.progress.say(message)


def _require_room(folder: Path, placement: Placement) -> None:
    """On a full disk a role fails in any way, or loses evidence, so its trial is not kept."""
    if placement.is_full(folder):
        raise HostFaultError(
            f"The disk that holds the trial's files on {placement.name} is full. "
            "Free some space in its temporary folder (TMPDIR)."
        )


def expected_seconds(setup: Setup, steps: Iterable[tuple[Cell, Purpose]]) -> float:
    study, total_s = setup.study, 0.0
    for cell, purpose in steps:
        generator = setup.generator(cell)
        window_s = study.duration_s if purpose == "measurement" else CALIBRATION_S
        load_s = max(study.warmup_s, generator.shortest_warmup_s) + max(
            window_s, generator.shortest_s
        )
        total_s += 0.5 if purpose == "preflight" else load_s + 0.25
    return total_s


def _activity(step: Step) -> str:
    context = {"preflight": "Checking", "calibration": "Calibrating"}.get(step.purpose)
    return f"{context or f'Round {step.round + 1}:'} {step.cell}"


def _keep_logs(folder: Path, run_folder: Path, trial: Trial, number: int) -> str:
    """Keeps the configs of a cell's latest good trial, and everything of one that went wrong."""
    words = [trial.cell.subject, *(str(trial.cell.factors.get(f, "")) for f in ("engine", "cores"))]
    kept = Path("logs", re.sub(r"[^\w.+-]+", "-", "-".join([*words, trial.cell.id])))
    if trial.status not in MEASURED:
        kept /= f"trial-{number}"
    (run_folder / kept).mkdir(parents=True, exist_ok=True)
    for path in folder.rglob("*"):
        if path.suffix in _KEPT and path.is_file():
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - _MOST_LOG_BYTES))
                copy = run_folder / kept / "-".join(path.relative_to(folder).parts)
                copy.write_bytes(file.read())
    return str(kept)
