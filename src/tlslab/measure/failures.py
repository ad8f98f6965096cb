"""Why connections failed, and what to do about it. Pure."""

from tlslab.measure.observation import Observation

#: A single one of these shows that something else was measured. The first ones name both sides.
WRONG = (
    "wrong-group",
    "hello-retry",
    "wrong-signature-scheme",
    "wrong-cipher",
    "wrong-version",
    "resumed",
    "not-resumed",
    "no-ticket",
    "wrong-size",
    "wrong-certificate",
    "bad-signature",
    "bad-finished",
)
CLIENT_LIMITS = ("client-ports", "client-descriptors")


def explain(seen: Observation, kind: str) -> str:
    """The connections that failed in that way, and the remedy."""
    count, example = seen.outcome.errors[kind], seen.outcome.error_examples.get(kind, kind)
    seen_text = f"{count:,} connection{'s' * (count != 1)} failed ({kind}): {example.rstrip('.')}."
    if kind in WRONG:
        name = seen.job.scenario.name
        return f"{seen_text} The server does not do what {name} asks: check its config."
    if kind in CLIENT_LIMITS:
        return seen_text
    return f"{seen_text} See the logs; under overload, lower connections or the rate."
