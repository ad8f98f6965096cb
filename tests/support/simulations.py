"""How often the statistics are right, on seeded synthetic runs whose truth is known."""

from dataclasses import dataclass
from statistics import median

from synthetic import ENGINES, synthetic_run, true_rate
from synthetic_offload import DEVICE, FIXED_US, NS_PER_BYTE, primitive_run

from tlslab.report import summarise

SWEEP = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128)


@dataclass
class Coverage:
    rates: float
    ratios: float


@dataclass
class Recovery:
    right_model: float
    covered: float
    median_error: float


@dataclass
class Crossovers:
    fixed_cost: float
    per_byte: float
    size: float
    median_error: float
    false_wins: float


def coverage(runs, **settings):
    """The shares of 95% intervals that hold the truth."""
    rates, ratios = [], []
    for seed in range(runs):
        summary = summarise(synthetic_run(seed=seed, **settings))
        rates += [not c.handshakes_per_s.excludes(true_rate(c.cell)) for c in summary.cells]
        ratios += [
            not c.rate_ratio.excludes(true_rate(c.cell) / true_rate(c.baseline))
            for c in summary.comparisons
        ]
    return Coverage(_share(rates), _share(ratios))


def recovery(runs, engine, **settings):
    """How well the fit finds the peak or knee that the fake engine was given."""
    fake = ENGINES[engine]
    scenario = "x25519mlkem768-rsa2k"
    fits = [
        summarise(
            synthetic_run(
                seed=seed, scenarios=[scenario], engines=[engine], cores=SWEEP, **settings
            )
        ).scaling[0]
        for seed in range(runs)
    ]
    if fake.coherency:
        model, truth = "usl", ((1 - fake.contention) / fake.coherency) ** 0.5
    else:
        model, truth = "ceiling", fake.ceiling_per_s / true_rate(fits[0].cell.changed(cores=1))
    return Recovery(
        _share([fit.model == model for fit in fits]),
        _share([_holds(fit, truth) for fit in fits]),
        median(abs((fit.peak_cores or 0) / truth - 1) for fit in fits),
    )


def crossovers(runs, **settings):
    """How often the intervals hold a device's known delay, cost per byte and crossover.

    ring's long digests cost what OpenSSL's do, so a win of its is a false one.
    """
    subject = "SHA2-256 digest"
    slower_ns = NS_PER_BYTE["SHA2-256"] - DEVICE.ns_per_byte
    truth = (DEVICE.delay_us - FIXED_US[subject]) * 1000 / slower_ns
    settings = {"subjects": [subject], "depths": [1], "noise": 1.0} | settings
    engines = ["openssl", "ring", "qat-provider"]
    found = [
        summarise(primitive_run(seed=seed, engines=engines, **settings)).crossovers
        for seed in range(runs)
    ]
    device = [lines[2] for lines in found]
    sizes = [line.faster for line in device]
    return Crossovers(
        _share([not line.fixed_us.excludes(DEVICE.delay_us) for line in device]),
        _share([not line.ns_per_byte.excludes(DEVICE.ns_per_byte) for line in device]),
        _share([(s.from_bytes_low or 0) <= truth <= (s.from_bytes_high or 0) for s in sizes]),
        median(abs((s.from_bytes or 0) / truth - 1) for s in sizes),
        _share([bool(lines[1].faster.wins_at_bytes) for lines in found]),
    )


def _holds(fit, truth):
    low, high = fit.peak_cores_low or 0, fit.peak_cores_high or float("inf")
    return fit.peak_cores is not None and low <= truth <= high


def _share(outcomes):
    return sum(outcomes) / len(outcomes) if outcomes else None
