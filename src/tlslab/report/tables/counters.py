"""The counters of an offloading module, as evidence: who computed, in what batches, and why not."""

from collections.abc import Iterable, Mapping

from markupsafe import Markup

from tlslab.model.algorithms import PRIMITIVES
from tlslab.report.sentences.words import exact, number, percent

Counters = Mapping[str, float]
#: What comes before the dot in a counter's name, for those that tlslab's own modules keep.
FAMILIES = frozenset(
    (
        *PRIMITIVES,
        *("operations", "batch_size", "wait_us", "fallback", "pool", "slots", "descriptors"),
        *("key_server", "device"),
    )
)


def offload_row(counters: Counters) -> dict[str, str]:
    """Empty for a module that keeps no such counters. Each is a mean over the cell's trials."""
    places = _family(counters, "operations")
    if not places:
        return {}
    batches, batched = counters.get("batches"), counters.get("batched")
    waits = {name: us / batched for name, us in _family(counters, "wait_us").items() if batched}
    pool = _family(counters, "pool")
    return {
        "operations by back end": _shares(places),
        "mean batch": number(batched / batches) if batches and batched else "",
        "batches by size": _sizes(_family(counters, "batch_size")),
        "queued µs": number(waits.get("queue")),
        "in the back end µs": number(waits.get("backend")),
        "from the pool": percent(pool.get("hits", 0) / sum(pool.values())) if pool else "",
        "fallbacks": _counts(_family(counters, "fallback")) or "none",
        "lost": _counts({name: counters.get(name, 0) for name in ("failed", "abandoned")}),
    }


def listing(counters: Counters) -> str:
    """Of many, those that stayed at zero are left out."""
    shown = {name: value for name, value in counters.items() if value or len(counters) <= 8}
    return "; ".join(f"{name}: {number(value)}" for name, value in shown.items())


def _family(counters: Counters, family: str) -> dict[str, float]:
    members = (name.partition(".") for name, value in counters.items() if value > 0)
    return {
        end: counters[f"{family}.{end}"] for start, _, end in members if start == family and end
    }


def _shares(counts: Counters) -> str:
    total = sum(counts.values())
    ordered = sorted(counts.items(), key=lambda item: -item[1])
    return _lines(f"{name} {_count(n)} ({percent(n / total)})" for name, n in ordered)


def _counts(counts: Counters) -> str:
    return _lines(f"{name.replace('_', ' ')} {_count(n)}" for name, n in counts.items() if n)


def _lines(items: Iterable[str]) -> Markup:
    return Markup("<br>").join(Markup('<span class="whole">{}</span>').format(i) for i in items)


def _count(mean: float) -> str:
    return exact(mean) if mean >= 10 else f"{mean:.2g}"


def _sizes(bins: Counters) -> str:
    """A bin holds the sizes from its own up to the next power of two."""
    known = sorted((int(name), n) for name, n in bins.items() if name.isdecimal())
    total = sum(n for _, n in known)
    return _lines(
        f"{low if low == 1 else f'{low}–{2 * low - 1}'}: {percent(n / total)}"
        for low, n in known
        if n >= 0.01 * total
    )
