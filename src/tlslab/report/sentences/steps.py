"""What the steps of a migration and their remedies are called, and how their figures read."""

from collections import Counter
from dataclasses import dataclass

from tlslab.analysis.configs import config_key
from tlslab.analysis.factors import LINK_FACTORS, engine_of, factor_of
from tlslab.analysis.steps import STEP_FACTORS, remedy_factors
from tlslab.model.algorithms import GROUPS, SIGNATURES
from tlslab.model.cell import OPTION, Cell
from tlslab.model.factors import DEFAULTS
from tlslab.model.prices import Price
from tlslab.model.summary import (
    CellSummary,
    Comparison,
    Estimate,
    Need,
    Outcome,
    Percentiles,
    Step,
    Summary,
)
from tlslab.report.charts.bars import most_sent, usual_window
from tlslab.report.sentences.names import phrase
from tlslab.report.sentences.words import count, exact, listed

#: A sweep of fewer cores is like nobody's host, so the answer is in cores unless one is described.
_LEAST_HOST_CORES = 4
#: Within this share of today a step costs "about the same". Beyond it, the run cannot say.
_ABOUT_THE_SAME = 0.1
_VAGUE_HALF_WIDTH = 0.5
#: The most that the ends of a host's rate may be apart, as a factor.
_WIDEST_SIZE = 4
_MOSTLY = 0.5
#: A share of today's median latency.
_TAIL = 0.25
_ALGORITHMS = ("scenario", "group", "signature")
_OF_ENGINE = ("engine", "library")


@dataclass(frozen=True)
class Name:
    #: As it opens a sentence or a row, and within a sentence.
    title: str
    short: str
    is_plural: bool = False

    @property
    def label(self) -> str:
        """The short one, as it opens a row."""
        return self.title if self.title.lower() == self.short.lower() else self.short

    def does(self, verb: str) -> str:
        return verb if self.is_plural else f"{verb}s"


TODAY = Name("Today", "today")


class Steps:
    """A summary's steps, as its sentences, its table and its chart all see them."""

    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.today, *self.later = summary.steps
        self._cells = {cell.cell.id: cell for cell in summary.cells}
        self._names = _names(summary)
        sizing, price = self.today.sizing, summary.fleet.price
        self.in_hosts = bool(
            sizing and (summary.fleet.cores_per_host or sizing.measured_cores >= _LEAST_HOST_CORES)
        )
        self.has_cpu = self.figures(self.today.cell).total_cpu_us is not None
        self.is_linked = bool(self.today.paced and self._trips(self.today.paced))
        #: The run asked what users wait for. At its light load, CPU time is a side result.
        self.is_about_waiting = self.is_linked and self.today.cell["rate"] != "peak"
        self._currency = Price.parse(price).currency if price else ""

    @property
    def link(self) -> str:
        """As in "a link with 100 ms round trip and 1% loss"."""
        cell = self.today.paced
        assert cell
        named = [name for name in LINK_FACTORS if cell[name] != DEFAULTS[name]]
        what = listed(phrase(name, cell[name]) for name in named)
        return f"a link with {what}" if what else "each client's own link"

    def figures(self, cell: Cell) -> CellSummary:
        return self._cells[cell.id]

    def name(self, step: Step) -> Name:
        return self._names[step.cell.id]

    def latency(self, cell: Cell | None) -> Percentiles | None:
        """Of its full handshakes, as a resumed one sends no certificate."""
        figures = self.figures(cell) if cell else None
        return (figures.full_latency_ms or figures.latency_ms) if figures else None

    def ratio(self, outcome: Outcome) -> Estimate | None:
        """Of CPU time; for a server whose CPU was not seen, of its rate."""
        if not (found := outcome.comparison):
            return None
        return found.total_cpu_ratio if self.has_cpu else found.rate_ratio

    def setup(self, cell: Cell, other: Cell) -> str:
        """What it is served with that the other is not, as in "rustls with aws-lc"."""
        apart = remedy_factors(cell, other)
        of_engine = [name for name in apart if name in _OF_ENGINE or name.startswith(OPTION)]
        parts = [self._setting(cell, name) for name in apart if name not in of_engine]
        first, *rest = [*parts, engine_of(cell)] if of_engine else parts or [""]
        return f"{first} with {listed(rest)}" if rest else first

    def size(self, outcome: Outcome) -> int | None:
        """Its hosts, or its cores, unless their interval says nothing."""
        found = self.size_range(outcome)
        return round(found.value) if found and not _is_too_wide(outcome) else None

    def size_range(self, outcome: Outcome) -> Estimate | None:
        if not (need := need_of(outcome)):
            return None
        hosts = Estimate(value=need.hosts, low=need.hosts_low, high=need.hosts_high)
        return hosts if self.in_hosts else need.cores

    def is_sized_apart(self, step: Step) -> bool:
        """Its size surely differs from today's."""
        own, today = self.size_range(step), self.size_range(self.today)
        return bool(own and today and own.excludes(today.value) and today.excludes(own.value))

    def is_sized_by_noise(self, step: Step) -> bool:
        """Its size differs from today's, but neither surely nor as its CPU time does."""
        own, today, ratio = self.size(step), self.size(self.today), self.ratio(step)
        if not (own and today and ratio) or own == today or self.is_sized_apart(step):
            return False
        return is_level(ratio) or (own > today) != (ratio.value > 1)

    def misses_objective(self, outcome: Outcome) -> bool:
        """A server that the searched rate overloaded is sized by its peak."""
        if not outcome.sizing or outcome.sizing.basis == "objective":
            return False
        series = outcome.cell.without("cores").changed(rate="highest").id
        searched = (c for c in self.summary.cells if c.cell.without("cores").id == series)
        return outcome.sizing.basis != "peak" or any(cell.overloaded for cell in searched)

    def outgrows_window(self, step: Step) -> bool:
        """TCP's first one, which today's handshake fits."""
        own, today = self.figures(step.cell), self.figures(self.today.cell)
        window = usual_window(own)
        return bool(window and most_sent(today) <= window < most_sent(own))

    def sized(self, outcome: Outcome) -> str:
        size = self.size(outcome)
        return count(size, "host" if self.in_hosts else "core") if size else ""

    def cost(self, outcome: Outcome) -> float | None:
        need = need_of(outcome) if self.in_hosts and self.size(outcome) else None
        return need.cost_per_month.value if need and need.cost_per_month else None

    def money(self, amount: float) -> str:
        text = exact(amount) if amount >= 10 else f"{amount:.2f}"
        return f"{text} {self._currency}" if self._currency.isalpha() else self._currency + text

    def round_trips(self, found: Comparison) -> int:
        """Those that it adds to a full handshake. A link counts the median connection's."""
        if float(found.cell["resumed"]) >= _MOSTLY:
            return 0
        own, other = self._trips(found.cell), self._trips(found.baseline)
        return own - other if own and other else 0

    def slow_tail(self, found: Comparison) -> float | None:
        """The milliseconds that it adds at p99, where the median surely hides much of them."""
        added, today = found.added_latency_ms, self.figures(found.baseline).latency_ms
        if not (added and today and added.p99.low):
            return None
        return added.p99.value if added.p99.low > added.p50.value + _TAIL * today.p50 else None

    def _trips(self, cell: Cell) -> int:
        return self.figures(cell).round_trips or 0

    def _setting(self, cell: Cell, name: str) -> str:
        file = self.summary.config_names.get(config_key(cell)) if name == "template" else None
        return file or phrase(name, cell[name])


def need_of(outcome: Outcome) -> Need | None:
    return outcome.sizing.needs[0] if outcome.sizing else None


def is_vague(ratio: Estimate) -> bool:
    """Its interval says nothing that a reader could act on."""
    if ratio.low is None or ratio.high is None:
        return False
    if ratio.excludes(1):
        return (ratio.half_width or 0) > _VAGUE_HALF_WIDTH
    return max(ratio.high - 1, 1 - ratio.low) > _ABOUT_THE_SAME


def is_level(ratio: Estimate) -> bool:
    return not is_vague(ratio) and not ratio.excludes(1) and ratio.low is not None


def change(ratio: Estimate) -> str:
    """As in "+12%" or "2.4×"."""
    return _written(ratio.value, ratio)


def span(ratio: Estimate, *, signed: bool = True) -> str:
    """Its interval, in the form of `change`. Nothing where there is none to see."""
    if ratio.low is None or ratio.high is None:
        return ""
    ends = [_written(end, ratio) for end in (ratio.low, ratio.high)]
    if not signed and ratio.excludes(1):
        ends = [end.lstrip("+−") for end in (ends if ratio.value > 1 else ends[::-1])]
    return " to ".join(ends) if ends[0] != ends[1] else ""


def amount(ratio: Estimate, more: str = "more", less: str = "less") -> str:
    """As in "12% more" or "2.4× as much"."""
    text = change(ratio).lstrip("+−")
    if text.endswith("×"):
        return f"{text} as {'much' if less == 'less' else 'many'}"
    return f"{text} {more if ratio.value > 1 else less}"


def milliseconds(value: float) -> str:
    size = abs(value)
    return f"{size:,.{0 if size >= 10 or size < 0.005 else 1 if size >= 0.1 else 2}f} ms"


def _is_too_wide(outcome: Outcome) -> bool:
    rate = outcome.sizing.host_handshakes_per_s if outcome.sizing else None
    return bool(rate and rate.low and rate.high and rate.high > _WIDEST_SIZE * rate.low)


def _written(value: float, ratio: Estimate) -> str:
    if ratio.value >= 2:
        return f"{value:.1f}×" if ratio.value < 20 else f"{value:,.0f}×"
    digits = 1 if abs(ratio.value - 1) < 0.03 else 0
    return f"{value - 1:+.{digits}%}".replace("-", "−")


def _names(summary: Summary) -> dict[str, Name]:
    """Each is the plainest that no other step has."""
    today, *later = summary.steps
    choices = {step.cell.id: _choices(step, today) for step in later}
    taken = Counter(name for names in choices.values() for name in {n.short for n in names})
    names = {
        key: next((name for name in own if taken[name.short] == 1), own[-1])
        for key, own in choices.items()
    }
    is_start = later and not any(map(_is_post_quantum, today.signatures))
    own = Name(today.cell.subject, today.cell.subject)
    return names | {today.cell.id: TODAY if summary.fleet.baseline or is_start else own}


def _choices(step: Step, today: Step) -> list[Name]:
    cell = step.cell
    further = [
        phrase(name, value)
        for name in STEP_FACTORS
        if name not in _ALGORITHMS and (value := cell.factors.get(name)) is not None
        if factor_of(today.cell, name) not in (None, value)
    ]
    groups = [group for group in step.groups if group not in today.groups]
    signatures = [key for key in step.signatures if key not in today.signatures]
    algorithms = [*(groups and step.groups), *(signatures and step.signatures)]
    labels = [
        " with ".join(filter(None, [listed(algorithms), listed(further)])),
        " with ".join(filter(None, [cell.subject, listed(further)])),
        " with ".join(filter(None, [cell.subject, listed([*algorithms, *further])])),
    ]
    plain = [] if further else _plain(groups, signatures)
    return [*plain, *(Name(label, label) for label in labels if label)]


def _plain(groups: list[str], signatures: list[str]) -> list[Name]:
    certificates = f"{listed(signatures)} certificates"
    if signatures and all(map(_is_post_quantum, signatures)):
        return [Name(f"Post-quantum {certificates}", certificates, is_plural=True)]
    if len(groups) != 1:
        return [Name(certificates, certificates, True)] if signatures and not groups else []
    group = GROUPS[groups[0]]
    kind = "hybrid" if group.parts else "post-quantum" if group.nist_category else groups[0]
    short = f"{kind} key exchange" + (f" with {certificates}" if signatures else "")
    return [Name(short[0].upper() + short[1:], short)]


def _is_post_quantum(signature: str) -> bool:
    return SIGNATURES[signature].nist_category is not None
