"""k6, run as it is installed. It is AGPL, so nothing of it is linked or shipped."""

import json
import re
from array import array
from collections import Counter

import numpy as np
from pydantic import BaseModel, Field

from tlslab import (
    GROUPS,
    SIGNATURES,
    Count,
    Histogram,
    Invocation,
    Job,
    Outcome,
    Scenario,
    ThirdPartyGenerator,
    Transcript,
    count_in,
    parsed,
    supervised,
)

#: Nothing but the load may leave it, and nothing may listen.
_OFFLINE = ("--no-usage-report", "--address=")
_LINES = ("--quiet", "--no-color", "--log-output=stdout", "--log-format=raw")


class K6(ThirdPartyGenerator):
    def unsupported(self, scenario: Scenario, arrivals: str | None) -> str | None:
        asked = {scenario.group: GROUPS, scenario.signature: SIGNATURES}
        lacking = [name for name, known in asked.items() if "k6" not in known[name].names]
        if lacking:
            return f"k6 cannot negotiate {' or '.join(lacking)}. Use --generator tlsload or wrk."
        return super().unsupported(scenario, arrivals)

    def invocation(self, program: str, job: Job) -> Invocation:
        settings = {
            "url": f"https://{job.target}{job.scenario.path}",
            "cipher": job.scenario.cipher,
            "connections": job.load.connections,
            "rate_per_s": job.load.offered_per_s,
            "timeout_ms": round(job.timeout_s * 1000),
            "limit_s": self.limit_s(job),
        }
        script = f"{job.folder}/handshakes.js"
        return Invocation(
            supervised([program, "run", *_OFFLINE, *_LINES, script]),
            environment={
                "JOB": json.dumps(settings),
                # Unasked, it would speak HTTP/2 to a server that offers it.
                "GODEBUG": f"{GROUPS[job.scenario.group].names['k6']},http2client=0",
                "K6_AUTO_EXTENSION_RESOLUTION": "false",
            },
            files={"handshakes.js": self.script()},
        )

    def transcript(self, job: Job) -> Transcript:
        return _Transcript(job)


class _Result(BaseModel):
    """k6's own figures count failed requests too, so they are kept as evidence only."""

    requests: Count
    requests_per_s: float = Field(ge=0, allow_inf_nan=False)


class _Transcript(Transcript):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._errors: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._cancelled = 0
        self._wait_us, self._service_us = array("q"), array("q")

    def _take_event(self, event: str, details: str) -> None:
        first, _, second = details.partition(" ")
        if event == "ok":
            wait_us, service_us = count_in(first), count_in(second)
            self.answers += 1
            if self.in_window:
                self._wait_us.append(wait_us)
                self._service_us.append(service_us)
        elif event != "failed" or not re.fullmatch(r"[a-z-]{1,32}", first):
            raise ValueError(event)
        elif self.interrupted:
            self._cancelled += 1
        else:
            self._errors[first] += 1
            self._examples.setdefault(first, second[:200])

    def _outcome(self, result: str) -> Outcome:
        wait_us, service_us = np.array(self._wait_us), np.array(self._service_us)
        samples = {"latency_us": wait_us + service_us}
        if self.job.load.mode == "open":
            samples |= {"wait_us": wait_us, "service_us": service_us}
        histograms = {k: Histogram.of(v).encode() for k, v in samples.items() if len(v)}
        return Outcome(
            handshakes=self.answers,
            abandoned=self.job.load.connections + self._cancelled,
            errors=dict(self._errors),
            error_examples=self._examples,
            histograms=histograms,
            latency_covers="full-handshake" if histograms else None,
            raw=parsed(_Result, result).model_dump()
            | {"handshakes": self.answers, "errors": dict(self._errors)},
        )


adapter = K6
