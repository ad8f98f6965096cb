"""`tlslab exec`: a user's command inside a stack, in the current folder."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from tlslab.hosts.runtime import Launch, Mount, Root, Runtime
from tlslab.model.stack import Stack

# variable: the name of the folders whose modules it finds
_MODULE_FOLDERS = {"OPENSSL_MODULES": "ossl-modules", "OPENSSL_ENGINES": "engines-3"}


def enter(stack: Stack, runtime: Runtime, command: Sequence[str]) -> int:
    """Gives the command's exit status."""
    here = Path.cwd()
    # The root is read-only, so only a folder under /tmp can keep its own path.
    folder = str(here) if Path("/tmp") in here.parents else "/run/work"
    terminal = sys.stdin.isatty() and sys.stdout.isatty()
    with tempfile.TemporaryDirectory(prefix="tlslab-") as links:
        environment = {"TERM": os.environ.get("TERM", "dumb")} if terminal else {}
        for variable, kind in _MODULE_FOLDERS.items():
            _link_modules(stack, kind, Path(links) / kind)
            environment[variable] = f"/run/modules/{kind}"
        mounts = [Mount(Path(links), "/run/modules"), Mount(here, folder, writable=True)]
        # The shell gives both runtimes the same message and status for an unknown program.
        words = [stack.program("bash"), "-c", 'exec -- "$@"', "tlslab exec", *command]
        root = Root.of(stack)
        runtime.prepare(root)
        return runtime.attach(root, Launch(words, environment, mounts, folder, terminal=terminal))


def _link_modules(stack: Stack, kind: str, folder: Path) -> None:
    """OpenSSL looks in one folder. A module is linked under its file's name and its own."""
    folder.mkdir()
    links: dict[str, str] = {}
    if stack.root:
        stock = stack.root.glob(f"usr/lib/*/{kind}/*.so")
        links |= {path.name: f"/{path.relative_to(stack.root)}" for path in stock}
    for name, module in sorted(stack.manifest.modules.items()):
        path = PurePosixPath(module.path)
        if kind in path.parts:
            links.setdefault(path.name, module.path)
            links[PurePosixPath(f"{name}.so").name] = module.path
    for name, target in links.items():
        (folder / name).symlink_to(target)
