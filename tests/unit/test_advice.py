"""Every flag and key that a message or a doc names is a real one."""

import ast
import re

import pytest
import typer.main
from product import CHECKOUT

from tlslab import Study
from tlslab.cli.app import app
from tlslab.model.names import fold
from tlslab.model.user_config import UserConfig

FLAG = r"(?<![\w-])--[a-z][a-z0-9-]*"
PACKAGE = CHECKOUT / "src/tlslab"


def commands(command, name="tlslab"):
    flags = {flag for parameter in command.params for flag in parameter.opts} | {"--help"}
    yield name, flags
    for word, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{name} {word}")


def keys(model):
    yield from model.model_fields
    for kind in model.__subclasses__():
        yield from keys(kind)


COMMANDS = dict(commands(typer.main.get_command(app)))
ANY_FLAG = set().union(*COMMANDS.values())
MEASURING = COMMANDS["tlslab run"] | COMMANDS["tlslab speed"]
KEYS = {fold(spelling) for key in keys(UserConfig) for spelling in (key, key.removesuffix("_s"))}


def sentences(path):
    """The text of a Python file that may reach a user: not its commands or its docstrings."""
    tree = ast.parse(path.read_text())
    inner = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr):
            inner.add(node.value)
        if isinstance(node, ast.JoinedStr):
            inner.update(node.values)
    for node in set(ast.walk(tree)) - inner:
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        texts = [part.value if isinstance(part, ast.Constant) else None for part in parts]
        text = "".join(text if isinstance(text, str) else "X" for text in texts)
        if (
            "\n" not in text.strip()
            and re.search(r"[A-Za-z]{2} ", text)
            and not re.search(r'"\$|\$\(', text)
        ):
            yield text


def mistakes(text, allowed):
    """Flags after `tlslab COMMAND` are that command's. Other programs' stand in backquotes."""
    for key in re.findall(r"--set ([a-z_]+)=", text):
        try:
            Study.spell_keys({key: 1})
        except ValueError:
            yield f"--set {key}"
    for name, words in re.findall(r"\b(tlslab(?: [a-z]+){1,2})\b([^`\n#|;]*)", text):
        command = name if name in COMMANDS else name.rpartition(" ")[0]
        if command in COMMANDS and command != "tlslab":
            ours = re.findall(FLAG, words.partition(" -- ")[0])
            yield from (f"{command} {flag}" for flag in ours if flag not in COMMANDS[command])
    plain = re.sub(r"`([^`]*)`", lambda code: code[0] if code[1].startswith("--") else " ", text)
    yield from set(re.findall(FLAG, plain)) - allowed


def test_the_check_finds_a_flag_of_another_command_and_an_unknown_key():
    text = "Add --fast, or `tlslab report RUN --cores 2`, or --set colour=1, or `ls --all`."
    assert {*mistakes(text, MEASURING)} == {"--fast", "tlslab report --cores", "--set colour"}


def test_messages_advise_only_real_flags_and_keys():
    probes = [*CHECKOUT.glob("engines/*/*.py"), *CHECKOUT.glob("native/*/*.py")]
    found = []
    for path in [*PACKAGE.rglob("*.py"), *probes]:
        # What a trial says is read by someone who typed `run` or `speed`.
        measuring = {"measure", "generators", "servers"} & set(path.relative_to(CHECKOUT).parts)
        for text in sentences(path):
            wrong = [*mistakes(text, MEASURING if measuring else ANY_FLAG)]
            named = re.findall(r"(?:Add|as in|such as|with) (\w+) = ", text)
            wrong += [key for key in named if fold(key) not in KEYS]
            found += [(path.name, mistake, text) for mistake in wrong]
    assert not found, "\n".join(map(str, found))


@pytest.fixture(scope="module")
def flags_of_our_programs():
    """Those in the usage of tlsload and its kin, and of our scripts."""
    sources = [
        path
        for folder in ("loadgen", "native", "servers", "engines", "ci", "bench")
        for path in (CHECKOUT / folder).rglob("*")
        if path.suffix in (".rs", ".txt", ".py", ".cpp", "") and path.is_file()
    ]
    text = "".join(path.read_text(errors="replace") for path in sources)
    # clap makes a flag of each field.
    fields = re.findall(r"#\[arg\((?s:.*?)\)\]\s+(?:pub(?:\(\w+\))? )?(\w+):", text)
    named = re.findall(r'long = "([\w-]+)"', text)
    return {*re.findall(FLAG, text), *(f"--{name.replace('_', '-')}" for name in fields + named)}


def test_docs_name_only_real_flags_and_keys(flags_of_our_programs):
    found = []
    for path in [CHECKOUT / "README.md", *(CHECKOUT / "docs").rglob("*.md")]:
        text = path.read_text()
        everything = set(re.findall(FLAG, text))
        quoted = {
            flag for code in re.findall(r"`(--[^`]*)`", text) for flag in re.findall(FLAG, code)
        }
        wrong = [*mistakes(text, everything), *(quoted - ANY_FLAG - flags_of_our_programs)]
        found += [(path.name, mistake) for mistake in wrong]
    assert not found, "\n".join(map(str, found))
