"""The lab file that `lab up` writes, and the host keys beside it: what is tlslab's to change."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tlslab.model.errors import InputError
from tlslab.model.files import read_text, write_atomically
from tlslab.model.lab import Lab, load_lab

_HEADER = re.compile(r'# Written by `tlslab lab up` from ("(?:[^"\\]|\\.)*")\.(?: Sum (\w+)\.)?\n')


@dataclass(frozen=True)
class LabFile:
    path: Path
    #: The folder of the state that it was written from.
    folder: Path
    body: str
    is_edited: bool

    @classmethod
    def at(cls, path: Path) -> "LabFile | None":
        """None unless `up` wrote it."""
        try:
            text = read_text(path) if path.is_file() else ""
            if not (header := _HEADER.match(text)):
                return None
            folder = Path(json.loads(header[1]))
        except (InputError, ValueError):
            return None
        body = text[header.end() :]
        return cls(path, folder, body, header[2] not in (None, _sum(body)))

    def is_from(self, folder: Path) -> bool:
        return self.folder.resolve() == folder.resolve()

    def retire(self) -> bool:
        """Once its hosts are gone. One that was edited becomes the user's own, and gives False."""
        if self.is_edited:
            write_atomically(self.path.resolve(), self.body)
            return False
        lab = load_lab(self.path)
        _forget_keys(lab, lab.hosts)
        self.path.resolve().unlink()
        return True


def write_lab_file(path: Path, folder: Path, body: str) -> Lab:
    """A host at a new address is a new machine, so its old key is forgotten."""
    before = load_lab(path).hosts if path.exists() else {}
    header = f"# Written by `tlslab lab up` from {json.dumps(str(folder))}. Sum {_sum(body)}.\n"
    write_atomically(path.resolve(), header + body)
    lab = load_lab(path)
    same = {n for n, host in lab.hosts.items() if n in before and before[n].ssh == host.ssh}
    _forget_keys(lab, {*before, *lab.hosts} - same)
    return lab


def _forget_keys(lab: Lab, names: Iterable[str]) -> None:
    """A file that the lab names, or that a link leads to, is the user's. So is any other line."""
    file = lab.known_hosts
    if lab.ssh.known_hosts or file.is_symlink() or not file.exists():
        return
    starts = tuple(f"{name} ".encode() for name in names)
    lines = file.read_bytes().splitlines(keepends=True)
    kept = [line for line in lines if not line.startswith(starts)]
    if not kept:
        file.unlink()
    elif kept != lines:
        write_atomically(file, b"".join(kept))


def _sum(body: str) -> str:
    return hashlib.sha256(body.strip().encode()).hexdigest()[:12]
