"""What pausing, queueing and waking add to an operation's CPU time under HAProxy.

Two servers load the same module and run the same cryptography. One computes in the handshake, and
the other pauses it and computes on a dispatcher thread on the same core. They take turns.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from support import local_runtime, print_table, with_interval

# isort: split
from product import Served, in_stack, serving

from tlslab.analysis import Estimate, paired_ratio
from tlslab.cli.console import ConsoleProgress
from tlslab.measure.instruments.module_counters import sum_counters
from tlslab.stack import ensure_stack, open_stack

MOST_ADDED_US = 25
#: Scenario, algorithms, connections and deadline. ECDSA has the least cryptography to hide a
#: difference in. With one connection every batch holds one request, so no cost is shared.
CASES = [
    ("ecdsa-p256", "X25519", 256, 200),
    ("ecdsa-p256", "X25519", 256, 2000),
    ("rsa2k", "X25519,RSA-2048", 256, 200),
    ("ecdsa-p256", "X25519", 1, 200),
]
ENGINE = """
takes_over = ["X25519"]
asynchronous = true
parts = ["offload"]
[module]
name = "offload"
in_stack = "offload"
properties = "?offload.on=yes,?offload.aux!=yes"
[module.settings]
algorithms = "{algorithms}"
deadline_us = "{deadline_us}"
descriptor_ceiling = "{ceiling}"
pool_size = "0"
[evidence]
counter_files = true
"""
CEILINGS = {"inline": 0, "paused": 1_000_000}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--handshakes", type=int, default=768, help="in each turn")
    arguments = parser.parse_args()
    named, runtime, rows = os.environ.get("TLSLAB_TEST_STACK"), local_runtime(), []
    parts = ["liboqs", "offload"]
    stack = open_stack(named) if named else ensure_stack(parts, runtime, ConsoleProgress())
    for scenario, algorithms, connections, deadline_us in CASES:
        with contextlib.ExitStack() as exits:
            folder, servers = Path(exits.enter_context(tempfile.TemporaryDirectory())), {}
            for side, ceiling in CEILINGS.items():
                (folder / side).mkdir()
                text = ENGINE.format(
                    algorithms=algorithms, deadline_us=deadline_us, ceiling=ceiling
                )
                (folder / side / "engine.toml").write_text(text)
                started = serving(stack, runtime, scenario, engine=str(folder / side))
                servers[side] = exits.enter_context(started)
            figures = compare(servers, connections, arguments.rounds, arguments.handshakes)
            rows.append([scenario, connections, deadline_us, *figures])
    headings = ["scenario", "connections", "deadline, µs", "mean batch", "pauses a handshake"]
    headings += ["inline, µs", "paused, µs", "added to an operation, µs (95% interval)", "target"]
    print_table("CPU time of a handshake, with and without pausing", headings, rows)
    print(f"\n{arguments.rounds} alternating turns of each; all of the server's threads count.")


def compare(servers: dict[str, Served], connections: int, rounds: int, count: int) -> list[str]:
    cpu_us: dict[str, list[float]] = {side: [] for side in servers}
    for number in range(rounds + 1):
        for side in sorted(servers, reverse=number % 2 == 1):
            cpu_us[side].append(turn(servers[side], connections, count))
    # The first turn starts the back end and fills the server's caches.
    inline, paused = cpu_us["inline"][1:], cpu_us["paused"][1:]
    counts = {
        side: sum_counters(map(Path.read_bytes, served.context.folder.rglob("*.counters")))
        for side, served in servers.items()
    }
    by_backend = counts["paused"]
    assert counts["inline"]["pauses"] == 0, counts
    assert by_backend["operations.threads"] == counts["inline"]["fallback.descriptors"], counts
    pauses = by_backend["pauses"] / ((rounds + 1) * count)

    ratio, usual_us = paired_ratio(paused, inline), statistics.median(inline)
    assert ratio and ratio.low and ratio.high, "it takes two rounds"
    value, low, high = ((r - 1) * usual_us / pauses for r in (ratio.value, ratio.low, ratio.high))
    return [
        f"{by_backend['batched'] / by_backend['batches']:.1f}",
        f"{pauses:.0f}",
        f"{usual_us:.0f}",
        f"{statistics.median(paused):.0f}",
        with_interval(Estimate(value=value, low=low, high=high), ".1f"),
        f"≤ {MOST_ADDED_US}: {'met' if value <= MOST_ADDED_US else 'MISSED'}",
    ]


def turn(served: Served, connections: int, count: int) -> float:
    """The server's CPU time for each of `count` handshakes, in microseconds."""
    context = served.context
    scenario = context.setup.scenario(context.cell)
    words = ["tlsload", "--target", served.target, "--group", scenario.group]
    words += ["--signature", scenario.scheme, "--timeout", "60s"]
    words += ["--connections", str(connections), "--count", str(count)]
    others = sorted(os.sched_getaffinity(0) - set(context.resources.allocation.server))
    load = in_stack(context.stack, context.runtime, words, cpus=others[:1])
    before_s = cpu_s(served)
    subprocess.run(load, check=True, stdout=subprocess.DEVNULL)
    return (cpu_s(served) - before_s) * 1e6 / count


def cpu_s(served: Served) -> float:
    # Linux's number for another process's CPU clock, as clock_getcpuclockid(3) makes it.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in served.pids)


if __name__ == "__main__":
    main()
