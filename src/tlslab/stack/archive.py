"""A stack as one file: a gzipped tar of stack.json and rootfs/, the same bytes on every export."""

import gzip
import io
import os
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from tlslab.model.errors import InputError, TlslabError
from tlslab.model.stack import Stack
from tlslab.stack import cache, nix, store, trees


def export_stack(stack: Stack, file: Path) -> None:
    _check_free(file)
    if altered := store.altered_files(stack):
        raise store.damaged(stack, altered)
    partial = file.with_name(f".tlslab-{os.getpid()}.partial")
    try:
        with partial.open("xb") as raw:
            try:
                with gzip.GzipFile("", "wb", 6, raw, mtime=0) as packed:
                    _write(stack, packed)
                raw.flush()
                os.fsync(raw.fileno())
                _check_free(file)  # packing takes a while
                partial.rename(file)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise TlslabError(f"Cannot write {file}: {error.strerror}. Name another file.") from None


def import_stack(file: Path) -> Stack:
    """Nothing enters the cache until every file has matched the digest."""
    try:
        raw = file.open("rb")
    except OSError as error:
        raise InputError(f"{file}: cannot read it: {error.strerror}. Check the path.") from None
    with raw, cache.writing(), cache.scratch() as scratch:
        folder = scratch / "stack"
        try:
            with gzip.GzipFile(fileobj=raw) as packed:
                with tarfile.open(fileobj=packed, mode="r|") as archive:
                    trees.extract(archive, folder, _belongs)
                while packed.read(1 << 20):  # gzip checks its sum only at the end
                    pass
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
            raise _refusal(file, str(error)) from None
        if any((folder / name).is_symlink() for name in ("stack.json", "rootfs")):
            raise _refusal(file, "stack.json or rootfs is a link")
        try:
            stack = store.read_stack(folder)
        except InputError as error:
            cause = str(error).replace(f"{folder}/", "").replace(str(folder), "it")
            raise _refusal(file, cause.partition(". ")[0].rstrip(".")) from None
        if not stack.root:
            raise _refusal(file, "rootfs/ is missing")
        if altered := store.altered_files(stack):
            raise _refusal(file, f"{altered[0]!r} is not what stack.json lists")
        return store.keep(folder, stack.manifest)


def _check_free(file: Path) -> None:
    if os.path.lexists(file):
        raise InputError(f"{file} exists, and is never overwritten. Name another file.")


def _belongs(name: str) -> bool:
    return name == "stack.json" or name.partition("/")[0] == "rootfs"


def _refusal(file: Path, cause: str) -> InputError:
    return InputError(
        f"{file} is damaged, or is no exported stack: {cause}. Nothing was imported. "
        "Copy it again, or make it anew with `tlslab stack export`."
    )


def _write(stack: Stack, packed: gzip.GzipFile) -> None:
    with tarfile.open(fileobj=packed, mode="w|") as archive:
        manifest = (stack.manifest.model_dump_json(indent=1) + "\n").encode()
        member = tarfile.TarInfo("stack.json")
        member.size = len(manifest)
        archive.addfile(member, io.BytesIO(manifest))
        for name, path in _contents(stack):
            member = tarfile.TarInfo(f"rootfs/{name}")
            if path and path.is_symlink():
                member.type, member.linkname = tarfile.SYMTYPE, str(path.readlink())
                archive.addfile(member)
            elif path is None or path.is_dir():
                member.type, member.mode = tarfile.DIRTYPE, 0o755
                archive.addfile(member)
            else:
                facts = path.stat()
                member.size, member.mode = facts.st_size, trees.plain_mode(facts.st_mode)
                with path.open("rb") as content:
                    archive.addfile(member, content)


def _contents(stack: Stack) -> Iterator[tuple[str, Path | None]]:
    """A Nix stack becomes a root of its store paths, which then runs with no Nix."""
    if stack.root:
        yield from ((name, Path(entry.path)) for name, entry in trees.entries(stack.root))
        return
    yield from ((name, None) for name in ("dev", "proc", "run", "sys", "tmp"))
    for path in nix.closure(stack):
        top = str(path).lstrip("/")
        yield top, path
        if path.is_dir() and not path.is_symlink():
            yield from ((name, Path(entry.path)) for name, entry in trees.entries(path, f"{top}/"))
