"""The command line: arguments, progress and messages."""

import io
import os
import signal
import sys
import traceback
from types import FrameType

import typer

from tlslab.cli.app import app
from tlslab.model.errors import TlslabError
from tlslab.model.paths import cache_root

_ENDINGS = {
    signal.SIGTERM: "Ended by SIGTERM.",
    signal.SIGHUP: "Ended by a hang-up: the terminal was closed.",
}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII locale has no ± and no ×
    # A scheduler's SIGTERM and a closed terminal end a run as tidily as Ctrl-C does.
    for number in _ENDINGS:
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _interrupt)
    try:
        app(prog_name="tlslab")
    except TlslabError as error:
        typer.echo(f"tlslab: {error}", err=True)
        sys.exit(error.exit_status)
    except OSError as error:
        place = (
            f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        )
        typer.echo(f"tlslab: {place}{error.strerror or error}.", err=True)
        sys.exit(1)
    except Exception as error:
        typer.echo(f"tlslab: {_own_fault(error)}", err=True)
        sys.exit(os.EX_SOFTWARE)


def _interrupt(number: int, _: FrameType | None) -> None:
    # A closed terminal sends its signal twice, and the second must not cut the report short.
    signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt(_ENDINGS[signal.Signals(number)])


def _own_fault(error: Exception) -> str:
    fault = f"a fault in tlslab itself ({type(error).__name__}: {str(error)[:200]})."
    log = cache_root() / "logs" / f"fault-{os.getpid()}.log"
    try:
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text("".join(traceback.format_exception(error)), errors="replace")
    except OSError:
        return f"{fault} Please report it."
    return f"{fault} Please report it with {log}."
