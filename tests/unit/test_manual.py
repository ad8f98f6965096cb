"""The manual is short, its links lead somewhere, and its commands are tlslab's."""

import re
from pathlib import Path

import pytest
import typer
from manual_pages import DOCS, TUTORIAL, commands_in, commands_of, tutorial_blocks
from product import CHECKOUT
from synthetic import synthetic_run, write_run
from typer.testing import CliRunner

from tlslab.cli.app import app

PAGES = [*CHECKOUT.glob("*.md"), *DOCS.rglob("*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        (page.name, path, anchor)
        for page in PAGES
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
        for target in [page.parent / path if path else page]
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken, "\n".join(map(str, broken))


@pytest.mark.parametrize(
    ("pages", "limit"),
    [([TUTORIAL, *DOCS.glob("guides/*.md")], 8_000), (list(DOCS.rglob("*.md")), 34_000)],
    ids=["the tutorial and the guides", "the whole manual"],
)
def test_it_stays_within_its_words(pages, limit):
    """They are counted as `wc -w` does."""
    assert sum(len(page.read_text().split()) for page in pages) < limit


def test_every_command_shown_has_only_flags_that_exist():
    shown = [words for page in PAGES for words in commands_in(page.read_text())]
    assert len(shown) > 50
    for words in shown:
        command, rest = typer.main.get_command(app), words
        while hasattr(command, "commands"):
            command, rest = command.commands[rest[0]], rest[1:]
        own = rest[: rest.index("--")] if "--" in rest else rest
        flags = {word.partition("=")[0] for word in own if word.startswith("--")}
        assert flags <= {flag for known in command.params for flag in known.opts}, words


def test_every_block_of_the_shipped_templates_is_shown():
    rows = re.findall(r"^\|(.*?)\|", (DOCS / "guides/tuning.md").read_text(), re.MULTILINE)
    templates = "".join(path.read_text() for path in CHECKOUT.glob("servers/*/*.j2"))
    shown = set(re.findall(r"`(\w+)`", "".join(rows)))
    assert shown == set(re.findall(r"{%-? block (\w+)", templates))


def test_the_tutorials_commands_work_with_a_synthetic_run_for_the_measured_one(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for words in commands_of(tutorial_blocks()[1]):
        if words == ["run", "study.toml"]:
            write_run(synthetic_run(Path("runs/latest"), scenarios=["rsa2k"], cores=[1]))
        else:
            done = CliRunner().invoke(app, words, catch_exceptions=False)
            lacks_a_runtime = words[0] == "doctor" and "bubblewrap is not installed" in done.output
            assert done.exit_code == 0 or lacks_a_runtime, done.output
    assert "EUR" in Path("larger.html").read_text()
    assert Path("site/index.html").is_file()
