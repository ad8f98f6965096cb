"""The sentences for what `compare` remarks on."""

from tlslab.comparing.result import Remark

_UNEQUAL = (
    "Latency is not compared: {before:,.0f} a second were offered before, and {after:,.0f} now."
)
_BOUND = "The {side} side's rate is a lower bound."
_HARDWARE = "The hosts have different hardware, which may be the cause of any change."
SENTENCES = {
    "one-sided": "Only the {side} side has this cell.",
    "cause": "{cause.sentence}",
    "noted": "Only the {side} side is noted {note}.",
    "nothing-in-common": "The two sides have no figure in common that can be judged.",
    "unequal-peaks": _UNEQUAL,
    "unequal-rates": _UNEQUAL + " Measure both with `--rate {before:.0f}`.",
    "unlike-latencies": "Latency is not compared: the two sides timed different things.",
    "unlike-wakeups": "One side's generator batched its wake-ups, which spares the server too. "
    "Measure both with `--set batch_wakeups={old}`.",
    "failed-once": "The {side} side failed in 1 trial.",
    "failed": "The {side} side failed in {failures} trials.",
    "overloaded": "The {side} side was offered more than it could serve.",
    "emulated": "The {side} side's engine was emulated, so its figures give no verdict.",
    "little-work": "The {side} side's engine did little of its work, so its figures give no "
    "verdict.",
    "disturbed": "Other programs took the {side} side's cores, so its figures give no verdict. "
    "Measure it again on a quiet host.",
    "client-limited": "The {side} side is client-limited, so its rate is a lower bound.",
    "lower-bound": _BOUND,
    "lower-bound-by-cause": _BOUND + " {cause.sentence}",
    "rate-unconfirmed": "Nothing shows that the new side can still serve the old rate.",
    "other-hardware": _HARDWARE,
    "hardware-unjudged": _HARDWARE
    + " Figures from different hardware are not judged without --across-hosts.",
    "target": "A target was measured from outside: its hardware and software may differ unseen.",
    "short-history": "Drift is the default where the history has under {runs} runs on this "
    "hardware.",
    "imported": "Imported figures: tlslab has no evidence of them or of their hardware.",
    "synthetic": "Synthetic figures: nothing was measured.",
}


def worded(remarks: list[Remark]) -> list[str]:
    return [SENTENCES[remark.code].format_map(remark.facts) for remark in remarks]
