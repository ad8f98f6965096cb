"""The command `import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tlslab.model.errors import InputError

if TYPE_CHECKING:
    from tlslab.importing.numbers import Decimal

_DECIMALS: "dict[str, Decimal]" = {"point": "point", ".": "point", "comma": "comma", ",": "comma"}


def import_(
    file: Annotated[
        Path, typer.Argument(help="A CSV with scenario, engine, cores and handshakes_per_s.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder for the run.")],
    decimal: Annotated[
        str | None,
        typer.Option(
            metavar="point|comma", help="The decimal mark, where the file leaves it open."
        ),
    ] = None,
    title: Annotated[str | None, typer.Option(help="The report's title.")] = None,
) -> None:
    """Make a run folder and a report from figures that were measured elsewhere."""
    from tlslab.importing import import_csv

    if decimal is not None and decimal.lower() not in _DECIMALS:
        raise InputError(f"--decimal: {decimal!r:.40} is no decimal mark. Write point or comma.")
    mark = None if decimal is None else _DECIMALS[decimal.lower()]
    imported = import_csv(file, out, decimal=mark, title=title)
    for notice in imported.notices:
        typer.echo(notice, err=True)
    rows, cells = len(imported.run.trials), len(imported.run.info.cells)
    typer.echo(
        f"Imported {rows} row{'s' * (rows != 1)} as {cells} cell{'s' * (cells != 1)}.", err=True
    )
    typer.echo(out / "report.html")
