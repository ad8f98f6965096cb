"""`check bundle`: packs what the check needs of a stack, to run unpacked on any x86-64 Linux."""

import argparse
import contextlib
import io
import json
import struct
import sys
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from checker.kernels import source_hashes

try:
    from tlslab.adapters.server import Serving
    from tlslab.adapters.templates import shipped_path
    from tlslab.cli.console import ConsoleProgress
    from tlslab.hosts.choice import choose_runtime
    from tlslab.hosts.host import LocalHost
    from tlslab.measure.resources.probes import probe_of
    from tlslab.model.algorithms import SIGNATURES
    from tlslab.model.catalogue import Catalogue
    from tlslab.model.engine import Engine, fill
    from tlslab.model.errors import InputError, TlslabError
    from tlslab.model.files import write_atomically
    from tlslab.model.scenario import Scenario
    from tlslab.model.stack import Stack
    from tlslab.stack import ensure_stack
except ModuleNotFoundError as missing:
    print(f"{missing}. Run `make setup`, or name tlslab's Python in PYTHON.", file=sys.stderr)
    sys.exit(2)

HERE = Path(__file__).resolve().parent
MOST_BYTES = 64 << 20
DEVICE_ENGINES = ("gpu", "gpu-emulated")
_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_PYTHON = "usr/lib/python3.13"
#: The host's driver and sanitizer name these, and must get the ones that match our C library.
_FOR_THE_DRIVER = (
    *("libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1", "libutil.so.1"),
    "ld-linux-x86-64.so.2",
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="check bundle", description=__doc__)
    parser.add_argument("--engine", default="openssl,liboqs,qat-sw", help="the CPU engines to beat")
    parser.add_argument("--out", type=Path, default=HERE.parents[1] / "dist/gpu-check.tar.gz")
    parser.add_argument("--runtime", default="auto", help="what builds the stack")
    flags = parser.parse_args()
    catalogue, progress = Catalogue(), ConsoleProgress()
    try:
        engines = _engines(catalogue, flags.engine.split(","))
        parts = ["gpu-check", *(part for engine in engines for part in engine.parts)]
        stack = ensure_stack(parts, choose_runtime(flags.runtime, LocalHost()), progress)
        progress.finish()
        scenarios = [scenario for scenario in catalogue.scenarios.values() if scenario.by_default]
        _pack(flags.out, stack, _plan(stack, engines, scenarios))
    except (TlslabError, OSError) as error:
        progress.finish()
        print(error, file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    print(flags.out)
    return 0


def _engines(catalogue: Catalogue, rivals: list[str]) -> list[Engine]:
    engines = [catalogue.engine(name) for name in rivals]
    for engine in engines:
        plain = engine.library == "openssl" and not (engine.programs or engine.key_server)
        counted = not engine.module or (engine.module.in_stack and engine.evidence.counter_files)
        if not (plain and counted) or engine.name in DEVICE_ENGINES or "emulated" in engine.notes:
            raise InputError(
                f"--engine: {engine.name} cannot be the GPU's rival. Name providers for the CPU "
                "that are built into the stack and keep counter files, such as liboqs."
            )
    engines += map(catalogue.engine, DEVICE_ENGINES)
    engines += [catalogue.engine(engine.companion) for engine in engines if engine.companion]
    return list({engine.name: engine for engine in engines}.values())


def _plan(stack: Stack, engines: list[Engine], scenarios: list[Scenario]) -> dict[str, Any]:
    """What the checker would otherwise need tlslab for."""
    programs = ("haproxy", "openssl", "tlsload", "kernel-tests")
    return {
        "format": 1,
        "stack": stack.manifest.digest,
        "programs": {name: stack.program(name) for name in programs},
        "fatbin": stack.module("gpu-kernels"),
        "sources": source_hashes(HERE / "kernels"),
        "engines": {engine.name: _describe(engine, stack) for engine in engines},
        "scenarios": {
            scenario.name: scenario.model_dump()
            | {"scheme": scenario.scheme, "algorithms": scenario.algorithms}
            | {"service": scenario.service, "keygen": SIGNATURES[scenario.signature].keygen}
            for scenario in scenarios
        },
        "serving": vars(Serving(scenarios[0], "127.0.0.1", 0, (), 0)) | {"scenario": None},
    }


def _describe(engine: Engine, stack: Stack) -> dict[str, Any]:
    options = engine.settled({})
    variables = probe_of(engine).variables(engine.takes_over, options)
    described = engine.model_dump(
        include={"takes_over", "companion", "asynchronous", "environment"}
    )
    described |= {"options": options | dict(variables), "module": None}
    described["haproxy_lines"] = engine.server_lines.get("haproxy", ())
    if module := engine.module:
        path = stack.module(fill(module.in_stack or "", options))
        described["module"] = module.model_dump(mode="json") | {"path": path}
    return described


def _pack(out: Path, stack: Stack, plan: dict[str, Any]) -> None:
    if not (root := stack.root):
        raise InputError("A bundle is made of a Debian stack. Run this outside the Nix shell.")
    modules = [engine["module"]["path"] for engine in plan["engines"].values() if engine["module"]]
    listed = [*plan["programs"].values(), plan["fatbin"], *modules, "/usr/bin/python3.13"]
    files = {root / path.lstrip("/") for path in listed}
    files |= {root / _LIBRARIES / name for name in _FOR_THE_DRIVER}
    for folder in (_PYTHON, "usr/lib/python3/dist-packages"):
        files |= set(_files_under(root / folder))
    members = {f"root/{path.relative_to(root)}": path for path in _with_libraries(files, root)}
    for name in ("checker", "kernels"):
        members |= {str(path.relative_to(HERE)): path for path in _files_under(HERE / name)}
    for name in ("haproxy.cfg.j2", "openssl.cnf.j2"):
        members[f"templates/{name}"] = shipped_path(name)
    members["check"] = HERE / "check"

    contents = {name: path.read_bytes() for name, path in members.items()}
    contents["plan.json"] = json.dumps(plan, indent=1).encode()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=3) as archive:
        for name, content in sorted(contents.items()):
            entry = tarfile.TarInfo(f"gpu-check/{name}")
            entry.size = len(content)
            entry.mode = 0o755 if content.startswith((b"#!", b"\x7fELF")) else 0o644
            archive.addfile(entry, io.BytesIO(content))
    if packed.tell() >= MOST_BYTES:
        raise InputError(f"The bundle would be {packed.tell() >> 20} MiB. Name fewer engines.")
    out.parent.mkdir(parents=True, exist_ok=True)
    if out.exists() and not _is_bundle(out):
        raise InputError(f"{out} exists and is no bundle. Name another --out.")
    write_atomically(out, packed.getvalue())


def _is_bundle(path: Path) -> bool:
    with contextlib.suppress(OSError, tarfile.TarError), tarfile.open(path) as archive:
        return "gpu-check/plan.json" in archive.getnames()
    return False


def _files_under(folder: Path) -> Iterator[Path]:
    """Links are left out: in a stack they may point anywhere on this host."""
    for path in folder.rglob("*"):
        if path.is_file() and not path.is_symlink() and "__pycache__" not in path.parts:
            yield path


def _with_libraries(files: Iterable[Path], root: Path) -> set[Path]:
    found = list(files)
    for path in found:  # grows as it is walked
        needed = (root / _LIBRARIES / name for name in _needed(path.read_bytes()))
        found += [library for library in needed if library not in found]
    return set(found)


def _needed(elf: bytes) -> Iterator[str]:
    """The DT_NEEDED entries of a 64-bit ELF file."""
    if not elf.startswith(b"\x7fELF\x02"):
        return
    (start,), (size, count) = struct.unpack_from("<Q", elf, 40), struct.unpack_from("<HH", elf, 58)
    sections = [struct.unpack_from("<4xI16xQQI", elf, start + i * size) for i in range(count)]
    for kind, offset, length, link in sections:
        entries = elf[offset : offset + length] if kind == 6 else b""  # SHT_DYNAMIC
        for tag, value in struct.iter_unpack("<qQ", entries):
            if tag == 1:
                name = sections[link][1] + value
                yield elf[name : elf.index(0, name)].decode()


if __name__ == "__main__":
    sys.exit(main())
