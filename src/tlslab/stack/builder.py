"""From the names of parts to a stack in the cache."""

import os
import platform
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tlslab.hosts.runtime import Runtime
from tlslab.model.errors import TlslabError
from tlslab.model.files import read_toml
from tlslab.model.paths import data_root
from tlslab.model.progress import Progress
from tlslab.model.stack import Artifact, Manifest, Package, Stack
from tlslab.stack import cache, nix, roots, store, trees
from tlslab.stack.crew import Crew
from tlslab.stack.lock import Lock, PackageList, Pin, Wanted
from tlslab.stack.mirror import find_mirror
from tlslab.stack.parts import Job, build_missing, plan_jobs, time_for
from tlslab.stack.recipe import BASE_PARTS, Part, select_parts
from tlslab.stack.supply import drift_message, supply

# name: (package, path)
_PROGRAMS = {
    "bash": ("bash", "/usr/bin/bash"),
    "env": ("coreutils", "/usr/bin/env"),
    "haproxy": ("haproxy", "/usr/sbin/haproxy"),
    "nginx": ("nginx", "/usr/sbin/nginx"),
    "openssl": ("openssl", "/usr/bin/openssl"),
    "wrk": ("wrk", "/usr/bin/wrk"),
}
_MODULES = {
    "libcrypto": ("libssl3t64", "/usr/lib/x86_64-linux-gnu/libcrypto.so.3"),
    "libssl": ("libssl3t64", "/usr/lib/x86_64-linux-gnu/libssl.so.3"),
}


def ensure_stack(
    parts: Iterable[str],
    runtime: Runtime,
    progress: Progress,
    *,
    locked: bool = False,
    mirror: str | None = None,
    recipe_folders: Iterable[Path] = (),
    tools: Iterable[str] = (),
) -> Stack:
    """The stack with these parts, the base parts and all that they need, built if need be."""
    if flake := os.environ.get("TLSLAB_FLAKE"):
        parts = [*parts, *[nix.IMAGE] * (runtime.name == "docker")]
        return nix.ensure_nix_stack(flake, parts, progress)
    if mirror:
        find_mirror(runtime.host, mirror)  # a mistyped one is refused even if nothing is fetched
    request = Request.of(parts, recipe_folders, tools, mirror)
    stack = request.cached(locked) or _build(request, runtime, progress, locked)
    store.check_artifacts(stack)
    store.mark_used(stack)
    if stack.manifest.drift:
        progress.say(drift_message(stack.manifest.drift))
    return stack


def is_built(parts: Iterable[str]) -> bool:
    if flake := os.environ.get("TLSLAB_FLAKE"):
        names = list(parts)
        return nix.is_nix_built(flake, names) or nix.is_nix_built(flake, [*names, nix.IMAGE])
    try:
        return Request.of(parts).cached() is not None
    except TlslabError:
        return False


@dataclass(frozen=True)
class Request:
    parts: list[Part]
    tools: tuple[str, ...]
    mirror: str | None
    listed: PackageList

    @classmethod
    def of(
        cls,
        names: Iterable[str],
        recipe_folders: Iterable[Path] = (),
        tools: Iterable[str] = (),
        mirror: str | None = None,
    ) -> "Request":
        parts = select_parts([*BASE_PARTS, *names], recipe_folders)
        return cls(parts, tuple(tools), mirror, PackageList.shipped())

    @property
    def wanted(self) -> Wanted:
        return self.listed.wanted(self.parts, self.tools)

    def installed(self, lock: Lock) -> list[Pin]:
        return lock.closure(self.listed.to_run(self.parts) | self.listed.of_tools(self.tools))

    def cached(self, locked: bool = False) -> Stack | None:
        exact = store.recall(self.key(pinned=True))
        return exact if exact or locked else store.recall(self.key(pinned=False))

    def key(self, pinned: bool) -> str:
        """What a mirror chose holds for that mirror alone: a snapshot deserves a new try."""
        chooser = None if pinned else self.mirror or os.environ.get("TLSLAB_MIRROR", "")
        return cache.key_of(self._inputs, chooser)

    @cached_property
    def _inputs(self) -> object:
        lock = Lock.shipped()
        pins = [[pin.sha256 for pin in p] for p in (lock.pins(self.wanted), self.installed(lock))]
        return [[part.fingerprint for part in self.parts], sorted(self.wanted.packages), pins]


def _build(request: Request, runtime: Runtime, progress: Progress, locked: bool) -> Stack:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise TlslabError(
            f"Stacks are built on x86-64 Linux, and this is {platform.machine()} "
            f"{platform.system()}. Build on such a machine, or measure on one with --lab."
        )
    crew = Crew(progress)

    def needed(lock: Lock) -> list[Pin]:
        jobs = [j for j in plan_jobs(request.parts, lock, request.listed) if not j.result.exists()]
        crew.later_s = time_for(jobs, {})
        return [*request.installed(lock), *(pin for job in jobs for pin in job.pins)]

    try:
        with cache.writing():
            lock, drift = supply(
                request.wanted, needed, runtime.host, crew, locked=locked, mirror=request.mirror
            )
            jobs = plan_jobs(request.parts, lock, request.listed)
            crew.later_s = 1
            build_missing(jobs, runtime, crew)
            stack = _assemble(request.installed(lock), jobs, drift)
            pinned = not drift and not Lock.shipped().lacks(request.wanted)
            store.remember(request.key(pinned), stack)
            return stack
    finally:
        progress.finish()


def _assemble(packages: list[Pin], jobs: list[Job], drift: list[str]) -> Stack:
    with cache.scratch() as scratch:
        root = scratch / "stack" / "rootfs"
        roots.compose(root, packages)
        versions = {pin.name: pin.version for pin in packages}

        def artifact(path: str, version: str) -> Artifact:
            sha256 = cache.sha256_of(trees.inside(root, path))
            return Artifact(path=path, version=version, sha256=sha256)

        programs, modules = (
            {
                name: artifact(path, versions[of])
                for name, (of, path) in table.items()
                if of in versions
            }
            for table in (_PROGRAMS, _MODULES)
        )
        for job in jobs:
            trees.link_tree(job.result, root, job.part.prefix)
            recipe, version = job.part.recipe, _version_of(job)
            for found, paths in ((programs, recipe.programs), (modules, recipe.modules)):
                for name, path in paths.items():
                    found[name] = artifact(f"{job.part.prefix}/{path}", version)
        modules[store.CONTENTS] = artifact(store.write_contents(root), str(cache.LAYOUT))
        manifest = Manifest(
            source="debian",
            programs=programs,
            modules=modules,
            parts=sorted(job.part.name for job in jobs),
            packages=[Package(name=p.name, version=p.version, sha256=p.sha256) for p in packages],
            drift=drift,
        )
        return store.keep(root.parent, manifest.sealed())


def _version_of(job: Job) -> str:
    if job.part.recipe.version or job.sources:
        return job.part.recipe.version or job.sources[0].version
    if not job.part.is_shipped:
        return "unknown"
    return str(read_toml(data_root() / "Cargo.toml")["workspace"]["package"]["version"])
