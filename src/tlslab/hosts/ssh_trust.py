"""Which keys a host may show: the one that the lab pins, those the user knows, or its first."""

import os
import pwd
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from tlslab.hosts.host import LocalHost
from tlslab.model.errors import InputError, TlslabError
from tlslab.model.lab import Lab

_KEY = r"[\w@.-]+ [A-Za-z0-9+/=]+"


@dataclass(frozen=True)
class Login:
    """A host as the user's plain ssh would reach it."""

    #: The arguments of that ssh.
    words: Sequence[str]
    #: What `ssh -G` says that it would do, by lower-case keyword.
    settings: Mapping[str, str]

    @classmethod
    def of(cls, words: Sequence[str]) -> "Login":
        done = LocalHost().run(["ssh", "-G", *words])
        if done.status == 127:
            raise TlslabError("A lab needs ssh. Run `sudo apt-get install openssh-client`.")
        if done.status:
            raise InputError(
                f"ssh refuses its settings for {words[-1]}: {' '.join(done.stderr.split())}. "
                "Correct your ssh config, or [ssh] in the lab file."
            )
        lines = (line.partition(" ") for line in done.stdout.splitlines())
        return cls(words, {keyword: value for keyword, _, value in lines})

    @property
    def known_as(self) -> str:
        """The name that ssh looks up in known-hosts files."""
        host, port = self.settings["hostname"], self.settings["port"]
        return self.settings.get("hostkeyalias") or (host if port == "22" else f"[{host}]:{port}")

    @property
    def files(self) -> list[Path]:
        """ssh lists them without quotes, so any run of words may be one path."""
        found = []
        for keyword in ("userknownhostsfile", "globalknownhostsfile"):
            words = self.settings.get(keyword, "").split(" ")
            for start, end in combinations(range(len(words) + 1), 2):
                path = " ".join(words[start:end])
                if path.startswith("~/"):  # ssh does not go by HOME
                    path = pwd.getpwuid(os.getuid()).pw_dir + path[1:]
                found.append(path)
        return [Path(path) for path in filter(os.path.isfile, found)]

    @property
    def asks_elsewhere(self) -> bool:
        """Only a connection shows what a command or the DNS knows, so they know every host."""
        return "knownhostscommand" in self.settings or self.settings["verifyhostkeydns"] != "false"


@dataclass(frozen=True)
class Trust:
    login: Login
    #: The name under which ssh looks the host's key up, and speaks of it.
    known_as: str
    #: ssh's options. Those that are empty or not here stay the user's.
    settings: Mapping[str, str]
    #: The known-hosts file that revokes each key.
    revoked: Mapping[str, Path]
    #: The place in the lab file that pins its key, if one does.
    pin: str | None = None


def trust_in(lab: Lab, login: Login, name: str | None = None) -> Trust:
    """`name` is that of a lab's host. A jump host has none."""
    named = [lab.ssh.known_hosts] if lab.ssh.known_hosts else []
    theirs, in_named = _entries(login.known_as, login.files), _entries(login.known_as, named)
    revoked = {
        match[1]: file
        for line, file in (theirs | in_named).items()
        if (match := re.match(rf"@revoked \S+ ({_KEY})", line))
    }
    revocations = [f"@revoked * {key}" for key in revoked]
    # Keys are kept under the lab's own names, since clouds hand addresses out again.
    alias = (name or login.known_as).lower()

    if name and (key := lab.hosts[name].host_key):
        pinned = f"{alias} {' '.join(key.split()[:2])}"
        settings = _only(alias, Path(os.devnull), [pinned, *revocations], "yes")
        return Trust(login, alias, settings, revoked, f"hosts.{name}.host_key in {lab.file}")

    strictness = login.settings["stricthostkeychecking"]
    if _knows(theirs) or login.asks_elsewhere or (strictness == "true" and not named):
        # With nobody to ask, `ask` is `yes`. Under `no`, a changed key would pass in silence.
        lenient = lab.ssh.accept_new and strictness in ("accept-new", "false")
        settings = {"StrictHostKeyChecking": "accept-new" if lenient else "yes"}
        return Trust(login, login.known_as, settings, revoked)
    if _knows(in_named):
        settings = _only(login.known_as, lab.known_hosts, revocations, "yes")
        return Trust(login, login.known_as, settings, revoked)
    first_use = "accept-new" if lab.ssh.accept_new and strictness != "true" else "yes"
    return Trust(login, alias, _only(alias, lab.known_hosts, revocations, first_use), revoked)


def key_refusal(said: str, trusts: Sequence[Trust]) -> str | None:
    """Why ssh, which `said` this, refused the key of one of these hosts, and what to do."""
    if "Host key verification failed" not in said:
        return None
    named = re.search(r"[Hh]ost key (?:is known )?for (\S+) (?:has changed|is marked|and)", said)
    trust = next((t for t in trusts if named and t.known_as == named[1]), trusts[-1])
    return f"Host key verification failed. {_cause(said, trust)}"


def quoted(path: Path) -> str:
    """ssh splits an option's value at spaces, and expands % in a path."""
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _cause(said: str, trust: Trust) -> str:
    host, anew = trust.login.words[-1], "If it was really set up anew"
    if listed := re.search(r"revoked by file ([^\r\n]*)", said):
        return f"The key that was shown is revoked in {listed[1]}. Give the host a new key."
    if "is marked as revoked" in said:
        files = " or ".join(sorted(set(map(str, trust.revoked.values())))) or "your known hosts"
        return f"{host} shows a key that is revoked in {files}. Give the host a new key."
    if trust.pin:
        return f"{host} shows another key than its pinned one. {anew}, correct {trust.pin}."
    if held := re.search(r"Offending \S+ key in ([^\r\n]*):(\d+)", said):
        if held[1].startswith("KnownHostsCommand"):
            return f"{host} shows another key than your KnownHostsCommand gives. {anew}, mend that."
        return f"The key of {host} has changed. {anew}, delete its line in {held[1]}:{held[2]}."
    if "host key is known for" in said:
        asking = shlex.join(["ssh", "-o", "StrictHostKeyChecking=ask", *trust.login.words, "true"])
        return (
            f"{host} shows a key that you do not know yet, and your settings take none on trust. "
            f"Check it and add it with `{asking}`."
        )
    return f"ssh says: {' '.join(said.split())[-400:]}"


def _entries(known_as: str, files: Sequence[Path]) -> dict[str, Path]:
    """The lines that apply to a host, each with its file."""
    found: dict[str, Path] = {}
    for file in files:
        done = LocalHost().run(["ssh-keygen", "-q", "-F", known_as, "-f", str(file)])
        if done.status in (124, 127):
            raise TlslabError(f"Cannot search {file}: {done.complaint}. Check ssh-keygen.")
        found |= {" ".join(line.split()): file for line in done.stdout.splitlines()}
    return found


def _knows(entries: Mapping[str, Path]) -> bool:
    return any(not line.startswith("@revoked") for line in entries)


def _only(alias: str, file: Path, lines: Sequence[str], strictness: str) -> dict[str, str]:
    """Options under which ssh goes by `file` and `lines`, which are written nowhere."""
    printing = shlex.join(["/usr/bin/env", "printf", r"%%s\n", *lines])
    return {
        "HostKeyAlias": alias,
        "UserKnownHostsFile": quoted(file),
        "GlobalKnownHostsFile": os.devnull,
        "KnownHostsCommand": printing if lines else "",
        "VerifyHostKeyDNS": "no",
        "HashKnownHosts": "no",
        "CheckHostIP": "no",
        "StrictHostKeyChecking": strictness,
    }
