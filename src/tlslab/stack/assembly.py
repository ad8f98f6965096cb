"""Joining packages and built parts into a stack, with its manifest."""

from tlslab.model.files import read_toml
from tlslab.model.paths import data_root
from tlslab.model.stack import Artifact, Manifest, Package, Stack
from tlslab.stack import cache, store, trees
from tlslab.stack.packages.lock import Pin
from tlslab.stack.parts import roots
from tlslab.stack.parts.jobs import Job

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


def assemble(packages: list[Pin], jobs: list[Job], drift: list[str]) -> Stack:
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
