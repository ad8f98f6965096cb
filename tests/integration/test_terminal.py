"""A run as people start it: on a terminal, where progress is a bar."""

import contextlib
import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from product import BRIEF, command


def screen(terminal):
    shown = b""
    with contextlib.suppress(OSError):  # how a terminal says that its program has ended
        while part := os.read(terminal, 4096):
            shown += part
    os.close(terminal)
    return shown.decode()


@pytest.mark.parametrize("is_piped", [False, True])
def test_a_run_draws_its_bar_and_ends_with_its_answer(stack, tmp_path, is_piped):
    words = command("run", "rsa2k", *BRIEF, "--stack", stack.folder, "--out", tmp_path / "run")
    ours, theirs = pty.openpty()
    streams = {"stdout": subprocess.PIPE if is_piped else theirs, "stderr": theirs}
    with ThreadPoolExecutor() as reader:
        shown = reader.submit(screen, ours)
        try:
            environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
            done = subprocess.run(words, env=environment, text=True, timeout=120, **streams)
        finally:
            os.close(theirs)
    assert done.returncode == 0, shown.result()
    assert "Checking rsa2k" in shown.result() and "\x1b[2K" in shown.result()
    assert "costs this server" in (done.stdout if is_piped else shown.result())
