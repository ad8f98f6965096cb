"""A site's folder. A change is made ready beside it, and then goes in whole or not at all.

tlslab-site.json     says that the folder is a site
runs/NAME/           the public copy of a run with its report, which appears by one rename
.staging/            work in progress, which the next publisher clears
"""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tlslab.model.errors import InputError
from tlslab.model.files import write_atomically
from tlslab.model.folder import Run
from tlslab.report.writing import write_reports

MARKER = "tlslab-site.json"
FORMAT = 1
#: What a fresh branch for a web host holds. tlslab never touches these.
_HOSTING_FILES = (".git", ".gitattributes", ".gitignore", ".nojekyll", "CNAME", ".DS_Store")
_STAGING = ".staging"
_FOLDERS = ("runs", "history", _STAGING)
#: A run's files, in the order in which they are replaced: one that is cut short is done again.
_RUN_FILES = ("report.html", "summary.csv", "summary.json", "trials.jsonl", "run.json")
#: Each page that tlslab writes into a site holds one of these.
_SIGNS = (
    b"<footer>Made by <code>tlslab publish</code>",
    b'<meta name="generator" content="tlslab',
    b'{"format": 1, "fingerprint": ',
)


class Store:
    """Nothing in the site changes before `commit`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._new, self._old = path / _STAGING / "new", path / _STAGING / "old"
        self._pages: list[str] = []

    def folder(self, name: str) -> Path:
        """Where the run of that name lies for now, if there is one."""
        staged = self._new / "runs" / name
        return staged if staged.exists() else self.path / "runs" / name

    def put_run(self, name: str, run: Run) -> None:
        folder = self._new / "run"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        write_atomically(folder / "run.json", run.info.model_dump_json(indent=1) + "\n")
        lines = "".join(trial.model_dump_json() + "\n" for trial in run.trials)
        write_atomically(folder / "trials.jsonl", lines)
        write_reports(Run(folder, run.info, run.trials))
        shutil.rmtree(self._new / "runs" / name, ignore_errors=True)
        (self._new / "runs").mkdir(exist_ok=True)
        folder.rename(self._new / "runs" / name)

    def put_page(self, name: str, content: str) -> None:
        if _is_users(self.path / name):
            raise InputError(
                f"{self.path / name} is not a page that `tlslab publish` wrote, and the site needs "
                "that name. Rename the file, and publish again."
            )
        (self._new / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self._new / name, content)
        self._pages.append(name)

    def commit(self) -> None:
        """Runs go in before pages, so that no page links to what is not there yet."""
        names = []
        for staged in sorted(self._new.glob("runs/*")):
            name = f"runs/{staged.name}"
            if not (self.path / name).exists():
                names.append(name)
                continue
            kept = "report.html" if _is_users(self.path / name / "report.html") else None
            names += [f"{name}/{file}" for file in _RUN_FILES if file != kept]
        if not os.path.lexists(self.path / ".nojekyll"):
            self.put_page(".nojekyll", "")
        self._old.mkdir()
        with ExitStack() as undo:
            for number, name in enumerate([*names, *self._pages, *self._stale_pages()]):
                staged, target, saved = self._new / name, self.path / name, self._old / str(number)
                if was_there := os.path.lexists(target):
                    shutil.copy2(target, saved, follow_symlinks=False)
                if staged.exists():
                    staged.replace(target)
                else:
                    target.unlink()
                undo.callback(os.replace, *((saved, target) if was_there else (target, saved)))
            undo.pop_all()

    def _stale_pages(self) -> list[str]:
        """The histories of hosts whose runs were all withdrawn."""
        found = (f"history/{page.name}" for page in self.path.glob(f"history/{'[0-9a-f]' * 12}*"))
        return [
            name
            for name in found
            if name not in self._pages
            and name[len("history/") + 12 :].removeprefix("-synthetic") in (".html", ".json")
            and not _is_users(self.path / name)
        ]


@contextmanager
def open_site(path: Path) -> Iterator[Store]:
    """Makes the site if there is none, and holds it. A second publisher waits its turn."""
    missing = [folder for folder in (path, *path.parents) if not os.path.lexists(folder)]
    with _locked(path), ExitStack() as undo:
        for folder in reversed(missing):
            undo.callback(_remove_if_empty, folder)
        if not os.path.lexists(path / MARKER):
            undo.callback(_unmark_if_empty, path)
        _claim(path)
        shutil.rmtree(path / _STAGING, ignore_errors=True)
        for name in _FOLDERS:
            if not (path / name).is_dir():
                (path / name).mkdir()
                undo.callback(_remove_if_empty, path / name)
        try:
            yield Store(path)
        finally:
            shutil.rmtree(path / _STAGING, ignore_errors=True)
        undo.pop_all()


def run_folders(path: Path) -> list[Path]:
    """The runs of a site, those of a folder of runs, or the one run that `path` is."""
    if (path / "run.json").is_file():
        return [path]
    holder = path / "runs" if (path / MARKER).is_file() else path
    return sorted(file.parent for file in holder.glob("*/run.json"))


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    while True:
        try:
            path.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise InputError(
                f"{path}: cannot use it as a folder: {error.strerror}. Name another --site."
            ) from None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # A first publisher that failed has taken its folder away again.
            if path.exists() and os.path.samestat(os.fstat(descriptor), path.stat()):
                yield
                return
        finally:
            os.close(descriptor)


def check_site(path: Path) -> None:
    """Raises InputError if nothing could be published there. Changes nothing."""
    marker = path / MARKER
    nearest = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is no folder that you can write. Name another --site.")
    others = sorted(entry.name for entry in path.glob("*") if entry.name not in _HOSTING_FILES)
    if others and not marker.is_file():
        raise InputError(
            f"{path} holds other files, such as {others[0]}, and is not a tlslab site. "
            "Name a new or empty folder with --site."
        )
    if marker.is_symlink() or any((path / name).is_symlink() for name in _FOLDERS):
        raise InputError(
            f"{path} holds a link where its own files belong, which could lead outside the site. "
            "Replace the link with what it points to."
        )
    if not marker.is_file() or marker.stat().st_size == 0:
        return
    try:
        is_newer = json.loads(marker.read_bytes())["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{marker} is damaged. Empty that file and publish again.") from None
    if is_newer:
        raise InputError(f"{path} was made by a newer tlslab. Upgrade tlslab.")


def _claim(path: Path) -> None:
    check_site(path)
    marker = path / MARKER
    if not marker.is_file():
        marker.touch()  # one step, so no crash leaves a folder that is neither empty nor marked
    if marker.stat().st_size == 0:
        marker.write_text(json.dumps({"format": FORMAT}) + "\n")


def _is_users(page: Path) -> bool:
    if page.is_symlink() or not page.is_file():
        return os.path.lexists(page)
    content = page.read_bytes()
    return bool(content) and not any(sign in content for sign in _SIGNS)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _unmark_if_empty(path: Path) -> None:
    if not (path / "runs").exists():
        (path / MARKER).unlink(missing_ok=True)
