"""Client CPU per handshake: tlsload against h2load, h1load, tls-perf and the plain-TCP floor.

One HAProxy core serves every client in turn, in a shuffled order within each round. h1load and
tls-perf take part when they are on PATH, built against Debian 13's OpenSSL. Further tables hold
a study's own trials against the floor, the other groups against h2load, and a study of every
shipped scenario against its one core. A last one has some of them over QUIC.
"""

import argparse
import contextlib
import json
import random
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from support import bench_stack, local_runtime, print_table, with_interval

# isort: split
from product import Served, in_stack, measure, serving

from tlslab import load_study, run_study
from tlslab.adapters.openssl import openssl_config
from tlslab.analysis import estimate, paired_ratio
from tlslab.hosts.claims import scratch_folder
from tlslab.model.algorithms import GROUPS
from tlslab.model.catalogue import Catalogue
from tlslab.model.stack import Stack

SCENARIOS = ("rsa2k", "x25519mlkem768-rsa2k", "mlkem768-mldsa65", "mlkem768-fndsa512")
FURTHER_GROUPS = [g for g in GROUPS if all(g != Catalogue().scenario(s).group for s in SCENARIOS)]
OVER_QUIC = ("rsa2k", "ecdsa-p256", "mlkem768-mldsa65")
PARTS = ("peers", "study", "groups", "saturation", "quic")
BATCHED, PLAIN, FLOOR = "tlsload --batch-wakeups", "tlsload", "floor"
CONNECTIONS = 128
PEER_HANDSHAKES = 512
#: ChangeCipherSpec and Finished, under a SHA-256 suite.
LAST_FLIGHT_BYTES = 64
#: What the floor's server spends on a connection besides spinning, roughly.
FLOOR_SERVER_US = 50


@dataclass(frozen=True)
class Sample:
    cpu_us: float
    per_s: float | None = None
    server_busy: float | None = None
    connections: int = CONNECTIONS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=SCENARIOS)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--groups", nargs="+", choices=FURTHER_GROUPS, default=FURTHER_GROUPS)
    arguments = parser.parse_args()
    stack, parts = bench_stack(), [arguments.only] if arguments.only else PARTS
    if "peers" in parts:
        against_peers(stack, arguments.scenarios, arguments.rounds)
    if "study" in parts:
        in_a_study(stack, arguments.scenarios, arguments.rounds)
    if "groups" in parts:
        further_groups(stack, arguments.groups, arguments.rounds)
    repeats = max(1, arguments.rounds // 3)
    if "saturation" in parts:
        saturation(stack, repeats, *Catalogue().scenarios)
    if "quic" in parts:
        saturation(stack, repeats, *OVER_QUIC, "--protocol", "quic", "--server", "haproxy,nginx")


def against_peers(stack: Stack, scenarios: Sequence[str], rounds: int) -> None:
    peers = ["h2load", *filter(shutil.which, ("h1load", "tls-perf"))]
    samples = {}
    for name in scenarios:
        with serving(stack, local_runtime(), name) as served, scratch_folder() as folder:
            samples[name] = Clients(served, folder).compete(peers, rounds)
    report(samples, peers)


def in_a_study(stack: Stack, scenarios: Sequence[str], rounds: int) -> None:
    rows = []
    for name in scenarios:
        with serving(stack, local_runtime(), name) as served, scratch_folder() as folder:
            clients, own = Clients(served, folder), partial(peak_trial, stack, name)
            first = own()
            with clients.floor(first.per_s or 1) as floor:
                bare = partial(clients.tlsload, *floor, "--batch-wakeups")
                alike = partial(bare, connections=first.connections)
                samples = in_turn({"study": own, "alike": alike, FLOOR: bare}, rounds)
        cpu = {side: [sample.cpu_us for sample in taken] for side, taken in samples.items()}
        ratios = (with_interval(paired_ratio(cpu["study"], cpu[n])) for n in ("alike", FLOOR))
        rows.append([name, with_interval(estimate(cpu["study"]), ".0f"), *ratios])
    print_table(
        "tlsload's CPU time a handshake in a study's peak trials (target: at most 1.2 floors)",
        ["scenario", "µs", "÷ floor with as many connections", f"÷ floor with {CONNECTIONS}"],
        rows,
    )


def peak_trial(stack: Stack, scenario: str) -> Sample:
    study = load_study(scenarios=scenario, cores=1, repeats=1, stacks=[str(stack.folder)])
    with scratch_folder() as folder:
        trial = run_study(study, folder / "run").trials[-1]
    cpu_us, per_s = trial.metrics["client_cpu_us"], trial.metrics["handshakes_per_s"]
    assert cpu_us and trial.load and trial.load.batched
    return Sample(cpu_us, per_s, connections=trial.load.connections)


def further_groups(stack: Stack, groups: Sequence[str], rounds: int) -> None:
    """With RSA, whose signatures cost h2load the least."""
    rows = []
    for group in groups:
        with (
            serving(stack, local_runtime(), "rsa2k", groups=group) as s,
            scratch_folder() as folder,
        ):
            clients = Clients(s, folder)
            samples = in_turn(clients.ours() | {"h2load": clients.peer("h2load")}, rounds)
        cpu = {name: [sample.cpu_us for sample in taken] for name, taken in samples.items()}
        levels = (with_interval(estimate(cpu[name]), ".0f") for name in ("h2load", BATCHED))
        ratios = (with_interval(paired_ratio(cpu["h2load"], cpu[n])) for n in (BATCHED, PLAIN))
        rows.append([group, *levels, *ratios])
    print_table(
        "Client CPU per handshake in the other groups (target: h2load ÷ tlsload at least 3)",
        ["group", "h2load, µs", "tlsload, batched, µs", "h2load ÷ batched", "h2load ÷ not batched"],
        rows,
    )


def saturation(stack: Stack, repeats: int, *study: str) -> None:
    words = [*study, "--repeats", repeats, "--duration", "1s", "--connections", 64]
    with scratch_folder() as folder:
        cells = measure(stack, folder / "run", *words, "--set", "turns=false").cells
    rows = []
    for cell in cells:
        if not cell["server_cpu_us"]:
            raise SystemExit(f"{cell['scenario']} is {cell['status']}: {cell['reason']}")
        busy = (cell["metrics"][f"{side}_busy_share"]["value"] for side in ("server", "client"))
        names = (cell["scenario"], cell["server"], cell["negotiated"]["protocol"] or "several")
        rows.append([*names, *(f"{share:.0%}" for share in busy), cell["limited_by"]])
    print_table(
        "One client core against one server core (target: the server's is the limit)",
        ["scenario", "server", "protocol", "server's core busy", "client's", "limited by"],
        rows,
    )


def in_turn(clients: dict[str, Callable[[], Sample]], rounds: int) -> dict[str, list[Sample]]:
    samples = defaultdict(list)
    for number in range(rounds):
        for name in random.Random(number).sample(list(clients), len(clients)):
            samples[name].append(clients[name]())
    return samples


class Clients:
    """The ways to load one server."""

    def __init__(self, served: Served, folder: Path) -> None:
        self.served, self.folder = served, folder
        self.scenario = served.context.setup.scenario(served.context.cell)
        self.cpus = served.context.resources.allocation
        self.tls = ["--target", served.target, "--group", self.scenario.group]
        self.tls += ["--signature", self.scenario.scheme, "--cipher", self.scenario.cipher]
        offer = {"Groups": self.scenario.group, "Ciphersuites": self.scenario.cipher}
        modules = served.context.resources.client_modules
        (folder / "openssl.cnf").write_text(openssl_config(modules, tls=offer))

    def ours(self) -> dict[str, Callable[[], Sample]]:
        return {
            BATCHED: partial(self.tlsload, *self.tls, "--batch-wakeups"),
            PLAIN: partial(self.tlsload, *self.tls),
        }

    def compete(self, peers: Sequence[str], rounds: int) -> dict[str, list[Sample]]:
        clients = self.ours()
        with self.floor(clients[BATCHED]().per_s or 1) as floor:
            clients[FLOOR] = partial(self.tlsload, *floor, "--batch-wakeups")
            return in_turn(clients | {name: self.peer(name) for name in peers}, rounds)

    def tlsload(self, *words: str, connections: int = CONNECTIONS) -> Sample:
        words += ("--controlled", "--duration", "700ms", "--connections", str(connections))
        with self.started(["tlsload", *words], self.cpus.load[:1]) as (events, say):
            say("start")
            for _ in range(6):
                next(events)
            say("measure")
            next(event for event in events if event["event"] == "window-open")
            before_s = self.server_cpu_s()
            next(events)
            server_s = self.server_cpu_s() - before_s
            result = next(events)
        if result["error_examples"]:
            raise SystemExit(f"tlsload failed: {result['error_examples']}")
        window = result["window"]
        cpu_us = window["cpu_us"] / window["handshakes"]
        return Sample(cpu_us, window["handshakes_per_s"], server_s / window["seconds"])

    @contextlib.contextmanager
    def floor(self, per_s: float) -> Iterator[list[str]]:
        """Serves one connection's bytes over plain TCP at that rate. Gives the client's flags."""
        with self.started(["tlsload", *self.tls, "--count", "1"], ()) as (events, _):
            one = next(events)
        hello = one["handshake_bytes"]["sent"] - LAST_FLIGHT_BYTES
        flight = one["handshake_bytes"]["received"]
        sent, received = one["window"]["bytes_sent"], one["window"]["bytes_received"]
        shape = ["--floor", f"{hello},{flight},{sent - hello},{received - flight}"]
        spin = f"{max(0, 1e6 / per_s - FLOOR_SERVER_US):.0f}us"
        server = ["tlsload", *shape, "--serve-floor", spin]
        with self.started(server, self.cpus.server) as (events, _):
            yield [*shape, "--target", next(events)["address"]]

    def peer(self, name: str) -> Callable[[], Sample]:
        """A peer's cost is that of its whole process, less that of a run that only starts up."""
        program = name if name == "h2load" else shutil.copy(shutil.which(name) or name, self.folder)
        short_runs = [self.peer_run(name, program, CONNECTIONS) for _ in range(2)]
        short_s, short_count = map(fmean, zip(*short_runs, strict=True))

        def sample() -> Sample:
            cpu_s, handshakes = self.peer_run(name, program, CONNECTIONS + PEER_HANDSHAKES)
            return Sample((cpu_s - short_s) * 1e6 / (handshakes - short_count))

        return sample

    def peer_run(self, name: str, program: str, count: int) -> tuple[float, int]:
        """CPU seconds, and the handshakes that the server saw."""
        url, group, at_once = f"https://{self.served.target}/", self.scenario.group, CONNECTIONS
        words = {
            "h2load": ["--h1", "-c", at_once, "-H", "Connection: close", "--groups", group, url],
            "h1load": ["-c", at_once, "-r", 1, "-F", url],
            "tls-perf": ["-q", "-l", at_once, "--tls", "1.3", *self.served.target.split(":")],
        }[name]
        timed = ["bash", "-c", 'TIMEFORMAT="%3U %3S"; time "$@"', "bash", program, "-n", count]
        before = self.server_handshakes()
        command = self.command([*timed, *words], self.cpus.load[:1])
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        handshakes = self.server_handshakes() - before
        if done.returncode or not count <= handshakes <= count + 2 * at_once + 2:
            raise SystemExit(f"{name} made {handshakes} handshakes of {count}: {done.stderr}")
        return sum(map(float, done.stderr.split()[-2:])), handshakes

    def server_handshakes(self) -> int:
        """Once the server has worked off the hellos that a client abandoned."""
        earlier, counts = None, self.served.context.checked_counts()
        while counts != earlier:
            time.sleep(0.05)
            earlier, counts = counts, self.served.context.checked_counts()
        assert counts and counts.resumed == counts.wrong_group == 0
        # tls-perf resets straight after its Finished, which HAProxy counts as a failure.
        return counts.handshakes + (counts.failed_handshakes or 0)

    def server_cpu_s(self) -> float:
        tasks = [task for pid in self.served.pids for task in Path(f"/proc/{pid}/task").iterdir()]
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    def command(self, words: Sequence[object], cpus: Sequence[int]) -> list[str]:
        context, environment = self.served.context, {"OPENSSL_CONF": f"{self.folder}/openssl.cnf"}
        options = {"folders": [self.folder], "environment": environment, "cpus": cpus}
        return in_stack(context.stack, context.runtime, words, **options)

    @contextlib.contextmanager
    def started(
        self, words: Sequence[str], cpus: Sequence[int]
    ) -> Iterator[tuple[Iterator[Any], Callable[[str], None]]]:
        """A tlsload's events, and a way to say a line to it. It ends with its input."""
        pipe = subprocess.PIPE
        with subprocess.Popen(
            self.command(words, cpus), stdin=pipe, stdout=pipe, text=True
        ) as child:
            assert child.stdin and child.stdout
            try:
                yield map(json.loads, child.stdout), partial(print, file=child.stdin, flush=True)
            finally:
                child.stdin.close()
                child.wait()


def report(samples: dict[str, dict[str, list[Sample]]], peers: Sequence[str]) -> None:
    def cpu(scenario: str, client: str) -> list[float]:
        return [sample.cpu_us for sample in samples[scenario][client]]

    def mean(scenario: str, client: str, field: str, form: str) -> str:
        return with_interval(estimate(getattr(s, field) for s in samples[scenario][client]), form)

    def ratio(scenario: str, above: str, below: str) -> str:
        return with_interval(paired_ratio(cpu(scenario, above), cpu(scenario, below)))

    def best(scenario: str) -> str:
        return min(peers, key=lambda peer: sum(cpu(scenario, peer)))

    print_table(
        "Client CPU per handshake, µs (95% interval)",
        ["client", *samples],
        [
            [c, *(mean(s, c, "cpu_us", ".0f") for s in samples)]
            for c in (*peers, PLAIN, BATCHED, FLOOR)
        ],
    )
    rows: dict[str, Callable[[str], str]] = {
        f"best of {', '.join(peers)}": best,
        "best ÷ tlsload, batched (target: at least 6)": lambda s: ratio(s, best(s), BATCHED),
        "best ÷ tlsload, not batched": lambda s: ratio(s, best(s), PLAIN),
        "h2load ÷ tlsload, batched (target: at least 4)": lambda s: ratio(s, "h2load", BATCHED),
        "h2load ÷ tlsload, not batched": lambda s: ratio(s, "h2load", PLAIN),
        "tlsload ÷ floor, both batched (target: at most 1.5)": lambda s: ratio(s, BATCHED, FLOOR),
        "server's core busy, batched": lambda s: mean(s, BATCHED, "server_busy", ".0%"),
        "server's core busy, not batched": lambda s: mean(s, PLAIN, "server_busy", ".0%"),
        "handshakes/s, batched": lambda s: mean(s, BATCHED, "per_s", ".0f"),
        "handshakes/s, not batched": lambda s: mean(s, PLAIN, "per_s", ".0f"),
        "the floor's connections/s": lambda s: mean(s, FLOOR, "per_s", ".0f"),
    }
    print_table(
        "tlsload against its peers, paired by round (95% interval)",
        ["", *samples],
        [[label, *map(row, samples)] for label, row in rows.items()],
    )


if __name__ == "__main__":
    main()
