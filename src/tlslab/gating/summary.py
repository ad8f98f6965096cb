"""A night as Markdown, for a terminal and for a job's summary."""

from tlslab.gating.gate import Outcome
from tlslab.gating.verdict import is_unsound
from tlslab.model.run import VERDICT_WORDS, NightVerdict
from tlslab.report.formats.comparison import to_markdown

_STAYS = "The baseline stays until a night is given `--accept`."
_ADVICE: dict[NightVerdict, str] = {
    "regression": "This stays red. Mend it, or run the gate with `--accept` if it is meant.",
    "failed": "A night that failed is never accepted. The run's own report says why.",
    "unjudged": "To make tonight's stack, templates and cells the baseline, run the gate with "
    "`--accept`.",
}


def summary_of(outcome: Outcome) -> str:
    night, samples, comparison = outcome.night, outcome.samples, outcome.comparison
    headline, advice = VERDICT_WORDS[night.verdict], _ADVICE.get(night.verdict, _STAYS)
    sentences = [f"{sum(s.has_figures for s in samples)} of {len(samples)} cells were measured."]
    if night.verdict == "first":
        sentences.append("The site had no baseline for this study, so this night accepted itself.")
    if night.verdict == "regression" and comparison and comparison.verdict != "regression":
        sentences.append(
            "Tonight alone is inconclusive, but it keeps what an earlier night found slower."
        )
    if night.is_accepted:
        headline, advice = "accepted", "Tonight's stack and templates are the baseline from now on."
    lines = []
    for sample in samples:
        failures = sample.standing.failures if sample.has_figures else 0
        if is_unsound(sample) or sample.status == "overloaded":
            what = f"failed in {failures} of its trials" if failures else sample.status
            lines.append(f"- **{what}**: `{sample.cell.without('host')}`")
    blocks = [
        f"# Night {outcome.run}: {headline}",
        " ".join([*sentences, *outcome.doubts, advice]),
        "\n".join(lines),
        to_markdown(comparison).rstrip() if comparison else "",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
