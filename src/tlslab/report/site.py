"""Publishing runs: scrubbed copies go into a site, whose pages are then made from all it holds."""

from collections.abc import Sequence
from pathlib import Path

from tlslab.analysis.compare_samples import sample_run
from tlslab.model.errors import InputError, TlslabError
from tlslab.model.folder import read_run
from tlslab.report.public import public_run
from tlslab.report.site_history import Published
from tlslab.report.site_pages import render_pages
from tlslab.report.site_store import open_site, run_folders
from tlslab.report.writing import write_reports

_SAID = {
    "added": "Added {}.",
    "updated": "Updated {} with its further trials.",
    "unchanged": "{} was already there.",
}


def publish_runs(paths: Sequence[Path], site: Path) -> list[str]:
    """Returns what was done, as sentences. The site is not touched if a run cannot be read."""
    for path in paths:
        read_run(path, evidence=False)
    said = []
    try:
        with open_site(site) as store:
            for path in paths:
                folder, outcome = store.add(public_run(read_run(path)), write_reports)
                said.append(_SAID[outcome].format(folder.relative_to(site)))
            held, unreadable = [], []
            for folder in run_folders(site):
                try:
                    held.append(
                        Published(folder.name, sample_run(read_run(folder, evidence=False)))
                    )
                except InputError as error:
                    unreadable.append(folder.name)
                    said.append(f"Kept, but left out of the history: {error}")
            # The index comes last, so that it never links to a page that is not there yet.
            for name, content in render_pages(held, unreadable):
                store.write(name, content)
    except OSError as error:
        raise TlslabError(
            f"{site}: cannot write the site: {error.strerror}. "
            "No run in it is lost; publish again once that is put right."
        ) from None
    return said
