"""wrk, in a closed loop. wrk2 shares this code and the script."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import BaseModel

from tlslab import (
    Count,
    Histogram,
    Invocation,
    Job,
    Outcome,
    ThirdPartyGenerator,
    Transcript,
    count_in,
    parsed,
    supervised,
)

#: For each of the tools' counters, its cause and all that it can mean.
_ERRORS = {
    "connect": ("connect", "no connection or no handshake came about; the tool does not say which"),
    "read": ("read", "the connection broke before the answer was complete"),
    "write": ("write", "the connection broke before the request was sent"),
    "status": ("http", "the server answered with a status of 400 or more"),
    "timeout": ("timeout", "the answer took longer than the timeout"),
}


@dataclass(frozen=True)
class Shape:
    """Both tools give each thread the same whole number of connections."""

    threads: int
    each: int

    @property
    def connections(self) -> int:
        return self.threads * self.each


class Wrk(ThirdPartyGenerator):
    def invocation(self, program: str, job: Job) -> Invocation:
        shape, scenario = self._shape(job), job.scenario
        flags = {
            "threads": shape.threads,
            "connections": shape.connections,
            "duration": self.limit_s(job),
            "script": f"{job.folder}/handshakes.lua",
            **self._pacing(job),
        }
        words = [word for name, value in flags.items() for word in (f"--{name}", str(value))]
        return Invocation(
            supervised([program, *words, f"https://{job.target}{scenario.path}"]),
            files={"handshakes.lua": self.script()},
            # Neither tool has a TLS option. Nor can these stop it from resuming: the server must.
            openssl={
                "MinProtocol": "TLSv1.3",
                "Groups": scenario.group,
                "SignatureAlgorithms": scenario.scheme,
                "Ciphersuites": scenario.cipher,
            },
        )

    def transcript(self, job: Job) -> Transcript:
        return WrkTranscript(job, self._shape(job), padded=True)

    def _shape(self, job: Job) -> Shape:
        threads = min(len(job.cpus), job.load.connections)
        return Shape(threads, job.load.connections // threads)

    def _pacing(self, job: Job) -> dict[str, int]:
        return {"timeout": math.ceil(job.timeout_s)}


class _Errors(BaseModel):
    connect: Count
    read: Count
    write: Count
    status: Count
    timeout: Count


class _Result(BaseModel):
    duration_us: Count
    requests: Count
    errors: _Errors
    latency_us: list[tuple[Count, Count]]


class WrkTranscript(Transcript):
    def __init__(self, job: Job, shape: Shape, *, padded: bool) -> None:
        super().__init__(job)
        self._shape, self._padded = shape, padded

    def take(self, line: str) -> None:
        # The tool's own first line, which comes once it can be interrupted.
        self.started |= line.startswith("Running")
        super().take(line)

    def _take_event(self, event: str, details: str) -> None:
        if event != "tick":
            raise ValueError(event)
        self.answers += count_in(details)

    def _outcome(self, result: str) -> Outcome:
        said = parsed(_Result, result)
        counts = dict(said.latency_us)
        if self._padded and (rounds := said.requests // self._shape.connections):
            counts = without_padding(counts, said.duration_us // rounds)
            if sum(counts.values()) != said.requests - said.errors.timeout:
                counts = {}
        histograms = {}
        if any(counts.values()):
            histograms["latency_us"] = Histogram.of([*counts], [*counts.values()]).encode()
        errors = {_ERRORS[counter]: count for counter, count in said.errors if count}
        return Outcome(
            handshakes=max(0, said.requests - said.errors.status),
            abandoned=self._shape.connections,
            errors={cause: count for (cause, _), count in errors.items()},
            error_examples=dict(errors.keys()),
            histograms=histograms,
            latency_covers="request" if histograms else None,
            raw=said.model_dump(exclude={"latency_us"})
            | {"threads": self._shape.threads, "connections": self._shape.connections},
        )


def without_padding(counts: Mapping[int, int], interval_us: int) -> dict[int, int]:
    """The latencies that wrk measured, from those that it reports.

    For each sample it invents more, at steps of `interval_us` below it and down to that interval
    (`stats_correct` in its source). So above the interval, a value's count is its own plus the
    reported count of the value one step higher.
    """
    measured = {
        value: count - (counts.get(value + interval_us, 0) if value > interval_us else 0)
        for value, count in counts.items()
    }
    return {value: count for value, count in measured.items() if count > 0}


adapter = Wrk
