"""wrk2, in an open loop."""

import math

from tlslab import GeneratorError, Job, Transcript

from ..wrk.adapter import Shape, Wrk, WrkTranscript

#: A thread's connections start this far apart, and the calibration waits for the last.
_STAGGER_S = 0.005
#: The longest that one of wrk2's connections should take to come round at a low rate.
_ROUND_S = 0.1


class Wrk2(Wrk):
    def warmup_s(self, job: Job) -> float:
        return max(job.warmup_s, self.shortest_warmup_s + self._shape(job).each * _STAGGER_S)

    def transcript(self, job: Job) -> Transcript:
        asked = job.load.offered_per_s or 0
        if abs(_whole_rate(job) - asked) > 0.04 * asked:
            raise GeneratorError(
                f"it offers whole rates only, and none is near {asked:g} a second. "
                "Ask for a whole one, or use --generator tlsload"
            )
        return WrkTranscript(job, self._shape(job), padded=False)

    def _shape(self, job: Job) -> Shape:
        """A thread's connections keep their stagger for good, so a slow thread sends in bursts."""
        rate = _whole_rate(job)
        threads = min(len(job.cpus), job.load.connections, max(1, int(rate * _STAGGER_S)))
        each = job.load.connections // threads
        if rate * _STAGGER_S < 1:
            each = min(each, math.ceil(rate * _ROUND_S))
        return Shape(threads, each)

    def _pacing(self, job: Job) -> dict[str, int]:
        # It takes a connection that merely waits for its turn for one that has timed out.
        turn_s = self._shape(job).connections / _whole_rate(job)
        return {"rate": _whole_rate(job), "timeout": math.ceil(job.timeout_s + turn_s)}


def _whole_rate(job: Job) -> int:
    return max(1, round(job.load.offered_per_s or 0))


adapter = Wrk2
