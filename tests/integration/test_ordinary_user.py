"""Every server, and the built-in back end, measured by a user who is not root."""

import os
import sys
import tempfile
from pathlib import Path

import pytest
from product import CHECKOUT, measure

from tlslab.model.catalogue import Catalogue
from tlslab.model.progress import Progress
from tlslab.stack import ensure_stack, open_stack

USER = 23456


@pytest.fixture(scope="module")
def stack(runtime):
    named = os.environ.get("TLSLAB_TEST_STACK")
    if named and "aws-lc" in open_stack(named).manifest.parts:
        return open_stack(named)
    return ensure_stack(["liboqs", "aws-lc"], runtime, Progress())


@pytest.fixture
def home():
    """pytest's own folders are closed to other users."""
    with tempfile.TemporaryDirectory(prefix="ordinary-", dir="/tmp") as folder:
        if os.getuid() == 0:
            os.chown(folder, USER, USER)
        yield Path(folder)


def as_ordinary_user(home, stack, runtime_name):
    """In a private view of the files, where a closed folder holds only what the run needs."""
    if os.getuid() != 0:
        return []
    needed = [Path(p).resolve() for p in (sys.base_prefix, sys.prefix, CHECKOUT, stack.folder)]
    closed = {above for path in needed for above in path.parents if not above.stat().st_mode & 1}
    words = ["bwrap", "--dev-bind", "/", "/", "--chdir", home]
    for folder in sorted(closed):
        words += ["--tmpfs", folder]
    for path in sorted(needed):
        words += ["--dir", path, "--ro-bind", path, path]
    groups = [USER]
    if runtime_name == "docker":
        groups.append(Path("/var/run/docker.sock").stat().st_gid)
    words += ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--inh-caps=-all"]
    words += [f"--groups={','.join(map(str, groups))}"]
    return [*words, "env", "-u", "XDG_CACHE_HOME", "-u", "TMPDIR", f"HOME={home}"]


@pytest.mark.parametrize("runtime_name", ["local", "docker"])
@pytest.mark.parametrize(
    ("servers", "backend"), [([*Catalogue().servers], "none"), (["nginx"], "built-in")]
)
def test_an_ordinary_user_measures_each_server(home, stack, runtime_name, servers, backend):
    words = "--server", ",".join(servers), "--backend", backend, "--runtime", runtime_name
    prefix = as_ordinary_user(home, stack, runtime_name)
    run = measure(stack, home / "run", "ecdsa-p256", *words, prefix=prefix)
    assert (run.folder / "run.json").stat().st_uid != 0
    measured = {c["server"] for c in run.cells if c["status"] in ("ok", "client-limited")}
    assert measured == set(servers), [(cell["server"], cell["reason"]) for cell in run.cells]
