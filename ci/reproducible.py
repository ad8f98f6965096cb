"""Builds parts again, clean and in other folders, and fails if a bit differs from the stack's."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from tlslab.cli.console import ConsoleProgress
from tlslab.hosts.choice import choose_runtime
from tlslab.hosts.host import LocalHost
from tlslab.hosts.runtime import Runtime
from tlslab.model.errors import TlslabError
from tlslab.model.progress import Progress
from tlslab.model.stack import Stack
from tlslab.stack import cache, ensure_stack, trees
from tlslab.stack.packages.fetching import fetch_pinned
from tlslab.stack.packages.lock import Lock, PackageList, Pin
from tlslab.stack.parts.compiling import build
from tlslab.stack.parts.jobs import Job, plan_jobs
from tlslab.stack.recipe import select_parts
from tlslab.stack.workers import Workers


def rebuild_differences(
    stack: Stack, runtime: Runtime, progress: Progress, recipe_folders: Sequence[Path] = ()
) -> dict[str, list[str]]:
    """Builds each part again, clean and in other folders, and tells which of its files differ."""
    listed, workers = PackageList.shipped(), Workers(progress)
    parts = select_parts(stack.manifest.parts, recipe_folders)
    wanted = listed.wanted(parts, ())
    differences = {}

    def needed(lock: Lock) -> list[Pin]:
        return lock.pins(wanted)

    def rebuild(job: Job) -> None:
        assert stack.root
        with cache.scratch() as scratch:
            place = "/tmp/another/build-folder"
            again = build(job, runtime, workers, scratch, scratch / "work", place)
            first = trees.describe(trees.inside(stack.root, job.part.prefix))
            differences[job.part.name] = trees.differing(first, trees.describe(again))

    with cache.writing():
        lock, _ = fetch_pinned(wanted, needed, runtime.host, workers)
        workers.each(rebuild, plan_jobs(parts, lock, listed), 2, lambda *_: ("Building again", 0))
    return dict(sorted(differences.items()))


def main(names: Sequence[str]) -> int:
    runtime = choose_runtime(os.environ.get("TLSLAB_RUNTIME", "auto"), LocalHost())
    stack = ensure_stack(names or ["liboqs"], runtime, ConsoleProgress())
    differences = rebuild_differences(stack, runtime, Progress())
    for name, paths in differences.items():
        print(f"{name}: " + (f"DIFFERS in {', '.join(paths)}" if paths else "identical"))
    return int(any(differences.values()))


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except TlslabError as error:
        sys.exit(str(error))
