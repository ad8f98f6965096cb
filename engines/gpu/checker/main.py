"""The flags, the order of the steps, and the folder that they leave."""

import argparse
import json
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from . import engines, kernels, scenarios, speed, targets
from .bench import Bench, Failure, Row, Skipped, physical_cores, share_cpus
from .page import page

# The sanitizer comes last: it is the slowest, and the likeliest to leave a device unwell.
STEPS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "build": kernels.build,
    "correctness": kernels.correctness,
    "kernels": kernels.timings,
    "speed": speed.speed,
    "scenarios": scenarios.scenarios,
    "sanitizer": kernels.sanitizer,
}


def main(here: str, top: str, arguments: Sequence[str]) -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    plan = json.loads((Path(top) / "plan.json").read_text())
    flags = _flags(plan, arguments)
    cores = physical_cores()
    try:
        with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
            # OpenSSL's and HAProxy's configs hold these paths, and each quotes in its own way.
            for path in (top, scratch):
                if not re.fullmatch(r"[\w./+-]+", path, re.ASCII):
                    raise Failure(f"Configs cannot hold the path {path!r}. Use a plainer folder.")
            bench = Bench(
                *(Path(top), Path(here) / "kernels", flags.out.absolute(), Path(scratch), plan),
                time.monotonic() + flags.limit,
                *share_cpus(cores),
                quick=flags.quick,
                rebuild="build" in flags.only,
                engine=flags.engine,
                options=flags.options,
            )
            (bench.out / "logs").mkdir(parents=True, exist_ok=True)
            device = kernels.device_name(bench) if bench.has_driver else "none"
            bench.measures = bench.has_driver and "double" not in device
            results = _header(bench, device, cores)
            _run_steps(bench, flags.only, results)
    except (Failure, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"Interrupted. The steps that had ended are in {flags.out}.", file=sys.stderr)
        return 130
    print(page(results), end="")
    return 1 if results["status"] == "failed" else 0


def _flags(plan: dict[str, Any], arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="check", description="Checks and times the GPU engine.", allow_abbrev=False
    )
    add = parser.add_argument
    add("--out", type=Path, default=Path(time.strftime("gpu-check-%Y%m%d-%H%M%S")), metavar="DIR")
    add("--emulated", action="store_true", help="run the kernels on the CPU; gives no figure")
    add("--quick", action="store_true", help="a short pass, which judges no target")
    add("--only", default=",".join(STEPS), metavar="STEP,…", help="of %(default)s")
    add("--option", action="append", default=[], metavar="NAME=VALUE", help="of the GPU engine")
    add("--limit", type=int, default=570, metavar="SECONDS", help="for all steps (%(default)s)")
    flags = parser.parse_args(arguments)

    flags.engine = "gpu-emulated" if flags.emulated else "gpu"
    flags.only = flags.only.split(",")
    for step in set(flags.only) - set(STEPS):
        parser.error(f"--only: there is no step {step!r}. Choose from {', '.join(STEPS)}.")
    # The card is the first that CUDA_VISIBLE_DEVICES leaves, for all steps alike.
    known = [name for name in plan["engines"][flags.engine]["options"] if name != "device"]
    flags.options = {}
    for option in flags.option:
        name, _, value = option.partition("=")
        if name not in known or not re.fullmatch(r"[a-z0-9]+", value):
            parser.error(f"--option: write NAME=VALUE with one of {', '.join(known)}.")
        flags.options[name] = value
    if any((flags.out / name).exists() for name in ("results.json", "results.md", "logs")):
        parser.error(f"--out: {flags.out} holds earlier results. Name another folder.")
    return flags


def _header(bench: Bench, device: str, cores: Sequence[Sequence[int]]) -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "format": 1,
        "status": "unfinished",
        "emulated": not bench.measures,
        "quick": bench.quick,
        "device": device,
        "cpu": model[1] if model else None,
        "kernel": os.uname().release,
        "server_cpus": bench.server_cpus,
        "server_cores": sum(not set(core).isdisjoint(bench.server_cpus) for core in cores),
        "load_cpus": bench.load_cpus,
        "engine": bench.engine,
        "options": engines.options_of(bench, bench.engine),
        "stack": bench.plan["stack"],
        "edited": kernels.edited(bench),
        "steps": {},
    }


def _run_steps(bench: Bench, only: Sequence[str], results: dict[str, Any]) -> None:
    """Results are stored after each step, as a lent host may be taken away."""
    for name in ("build", *(step for step in STEPS if step in only and step != "build")):
        print(f"{name}…", file=sys.stderr)
        results["steps"][name] = step = _run_step(bench, name)
        print(f"{name}: {step['status']}. {step['reason'] or ''}".rstrip(), file=sys.stderr)
        _store(bench.out, results)
        if not bench.fatbin:
            break
    failed = any(step["status"] == "failed" for step in results["steps"].values())
    results["status"] = "failed" if failed else "passed"
    _store(bench.out, results)


def _run_step(bench: Bench, name: str) -> Row:
    rows: list[Row] = []
    start = time.monotonic()
    try:
        rows.extend(STEPS[name](bench))
        reason = next((row["failure"] for row in rows if "failure" in row), None)
        status = "failed" if reason else "passed"
    except Skipped as why:
        status, reason = "skipped", str(why)
    except (Failure, OSError) as failure:
        status, reason = "failed", str(failure)
    return {"status": status, "reason": reason, "took_s": time.monotonic() - start, "rows": rows}


def _store(out: Path, results: dict[str, Any]) -> None:
    results["targets"] = list(targets.judge(results))
    files = {"results.json": json.dumps(results, indent=1) + "\n", "results.md": page(results)}
    for name, text in files.items():
        (out / f".{name}").write_text(text)
        (out / f".{name}").replace(out / name)
