"""The sentences on primitives."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from tlslab.analysis.factors import DRIVE, SIZE, cores_of, engine_of
from tlslab.analysis.fits.crossovers import in_flight, period_us, size_of
from tlslab.analysis.ratios.baselines import BASELINES
from tlslab.analysis.ratios.speedups import contenders, field_of
from tlslab.analysis.results import Result, grouped
from tlslab.model.cell import Cell
from tlslab.model.quantities import size_text
from tlslab.model.summary import Answer, Comparison, Scaling, Speedup, Summary, Topic
from tlslab.report.sentences.limits import scaling_sentence, unranked_sentence
from tlslab.report.sentences.names import Namer, driven, on_cores
from tlslab.report.sentences.settings import across, doubt
from tlslab.report.sentences.sizes import crossover_sentences, equivalent_sentence, line_sentences
from tlslab.report.sentences.words import count, duration, figure, listed, times

#: LMOTS_SHA256_N32_W8 makes a one-time key from 34 chains of 255 hashes: RFC 8554, section 4.
_HASHES_IN_A_KEY = 34 * 255


def card_of(cell: Cell, namer: Namer) -> tuple[str, str]:
    """The subject and the setting of the answers that a primitive's cell belongs to."""
    return cell.subject, namer.setting(cell, SIZE, *DRIVE)


def primitive_answers(results: Sequence[Result], summary: Summary) -> list[Answer]:
    namer = Namer([result.cell for result in results])
    speedups = grouped(summary.speedups, lambda found: found.cell.id)
    lines = grouped(summary.crossovers, lambda found: card_of(found.cell, namer))
    devices = grouped(summary.equivalents, lambda found: card_of(found.cell, namer))
    slower = grouped(summary.slowdowns, lambda found: card_of(found.cell, namer))
    fits = {fit.cell.id: fit for fit in summary.scaling if fit.model != "none"}
    answers = []
    for key, card in grouped(results, lambda result: card_of(result.cell, namer)).items():
        largest = max((size_of(result.cell) for result in card if result.ranked), default=0)
        at_largest = [result for result in card if size_of(result.cell) == largest]
        field = field_of(at_largest)
        tops = contenders(result for result in at_largest if result.ranked)
        by_engine = grouped(devices.get(key, []), lambda found: engine_of(found.cell))
        texts: dict[Topic, Iterable[str]] = {
            "crossover": crossover_sentences(lines.get(key, [])),
            "cost": [*line_sentences(lines.get(key, []))] or _rate(field, card),
            "engine": [
                *(() if key in lines else _against(field, speedups)),
                *_unranked(field, tops, card),
            ],
            "chain": _chain(card),
            "device": (
                equivalent_sentence(max(same, key=lambda found: found.cpu_cores.value))
                for same in by_engine.values()
            ),
            "scaling": [*_slower(slower.get(key, [])), *_scaling(tops, fits)],
        }
        answers += [
            Answer(topic=topic, primitive=key[0], setting=key[1], text=text)
            for topic, sentences in texts.items()
            for text in sentences
        ]
    return answers


def _rate(field: Sequence[Result], card: Sequence[Result]) -> Iterator[str]:
    if not field:
        if not any(result.summary.measured for result in card):
            statuses = dict.fromkeys(result.summary.status for result in card)
            yield f"Nothing was measured: its cells are {listed(statuses)}."
        return
    plain = next((r for r in field if engine_of(r.cell) == BASELINES["engine"]), field[0])
    cpu, amount = plain.summary.operation_cpu_us, size_of(plain.cell)
    spent = f", at {duration(cpu)} of CPU each" if cpu else ""
    each = f" of {size_text(amount)}" if amount else ""
    yield (
        f"{driven(plain.cell)} does {figure(plain.summary.rate)} operations{each} a second"
        f"{on_cores(plain.cell)}{spent}."
    )


def _against(field: Sequence[Result], speedups: Mapping[str, list[Speedup]]) -> Iterator[str]:
    for result in field:
        found = {s.against: s for s in speedups.get(result.cell.id, []) if s.ranking_ratio}
        plain, best = found.get("openssl"), found.get("best-software")
        name = driven(result.cell)
        if plain and best and plain.baseline == best.baseline:
            yield f"{name} does {_of(plain)}, the best software here{_doubt(plain)}."
        elif plain and best:
            yield (
                f"{name} does {_of(plain)}, and {times(best.ranking_ratio)} that of the best "
                f"software, {driven(best.baseline)}{across(best)}."
            )
        elif plain:
            lead = "is the fastest software, at" if result.summary.software else "does"
            yield f"{name} {lead} {_of(plain)}{_doubt(plain)}."
        elif best and engine_of(result.cell) != BASELINES["engine"]:
            yield f"{name} does {_of(best)}, the best software here{_doubt(best)}."


def _of(found: Comparison) -> str:
    return f"{times(found.ranking_ratio)} the rate of {driven(found.baseline)}{across(found)}"


def _doubt(found: Comparison) -> str:
    return doubt(ratio) if (ratio := found.ranking_ratio) else ""


def _unranked(
    field: Sequence[Result], tops: Sequence[Result], card: Sequence[Result]
) -> Iterable[str]:
    ranked = {engine_of(result.cell) for result in field}
    bounds = [r for r in tops if r.standing.lower_bound and engine_of(r.cell) not in ranked]
    uncounted = [result for result in card if result.at_peak and not result.ranked]
    return dict.fromkeys(map(unranked_sentence, [*bounds, *uncounted]))


def _chain(card: Sequence[Result]) -> Iterator[str]:
    """Each hash needs the one before it, so only the time of one at a time counts."""
    field = field_of(
        result
        for result in card
        if result.cell.factors.get("operation") == "chain" and in_flight(result.cell) == 1
    )
    each = [(r, period_us(r.cell, rate)) for r in field if (rate := r.summary.rate)]
    if each:
        hashes = listed(f"{duration(us)} with {engine_of(r.cell)}" for r, us in each)
        keys = listed(
            f"{duration(us.times(_HASHES_IN_A_KEY))} with {engine_of(r.cell)}" for r, us in each
        )
        yield f"In LMS and XMSS each hash waits for the one before it. One takes {hashes}."
        yield f"So one LMS one-time key (W = 8: {_HASHES_IN_A_KEY:,} hashes) takes {keys}."


def _slower(slowdowns: Sequence[Comparison]) -> Iterator[str]:
    """The worst of each engine; the table has them all."""
    for same in grouped(slowdowns, lambda found: engine_of(found.cell)).values():
        worst = min(same, key=lambda found: found.rate_ratio.value if found.rate_ratio else 1)
        yield (
            f"More threads make {driven(worst.cell, with_size=True)} slower: on "
            f"{_threads(worst.cell)} it does {times(worst.rate_ratio)} its rate on "
            f"{_threads(worst.baseline)}."
        )


def _scaling(tops: Sequence[Result], fits: Mapping[str, Scaling]) -> Iterator[str]:
    fitted = [fit for top in tops if (fit := fits.get(top.cell.without("cores").id))]
    for fit in fitted:
        if fit.model != "linear":
            yield f"{driven(fit.cell, with_size=True)} {scaling_sentence(fit)}"
    straight = [fit for fit in fitted if fit.model == "linear"]
    for most, same in grouped(straight, lambda fit: fit.fitted_cores[-1]).items():
        names = listed(driven(fit.cell) for fit in same)
        verb = "shows" if len(same) == 1 else "show"
        yield f"{names} {verb} no bend up to {count(most, 'core')}."


def _threads(cell: Cell) -> str:
    cores = count(cores_of(cell), "core")
    return cores if cell.threads == cores_of(cell) else f"{cell.threads} threads of {cores}"
