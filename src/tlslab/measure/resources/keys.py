"""Keys and certificates, made by the stack's own OpenSSL for one run and deleted with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tlslab.adapters.openssl import openssl_config
from tlslab.adapters.server import KEYS_FOLDER
from tlslab.hosts.runtime import Launch, Mount
from tlslab.measure.resources.resources import Resources
from tlslab.model.algorithms import SIGNATURES
from tlslab.model.causes import Cause
from tlslab.model.refusal import Refusal
from tlslab.model.stack import Stack

# server.pem is what the server sends, root.pem what a client trusts, and leaf.pem what it pins.
_SCRIPT = """
set -e
umask 077
chain=$1
shift
keygen=("$@")
issue() {
    openssl genpkey -quiet "${keygen[@]}" -out "$1.key"
    openssl req -x509 -days 365 -key "$1.key" -out "$1.pem" -subj "/CN=$2" "${@:3}"
}
leaf=(leaf localhost -addext "subjectAltName=DNS:localhost,IP:127.0.0.1")
authority=(-addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign)
if [ "$chain" = intermediate ]; then
    issue root "tlslab root" "${authority[@]}"
    issue middle "tlslab intermediate" "${authority[@]}" -CA root.pem -CAkey root.key
    issue "${leaf[@]}" -CA middle.pem -CAkey middle.key
    cat leaf.pem middle.pem >server.pem
else
    issue "${leaf[@]}"
    cp leaf.pem root.pem
    cp leaf.pem server.pem
fi
mv leaf.key server.pem.key
"""

# Beside a key server the server has only a reference to its key. Their own link is mutual TLS,
# valid from long ago as a lab's clocks may differ.
_KEYLESS_SCRIPT = """
set -e
umask 077
issue() {
    openssl req -x509 -not_before 20200101000000Z -days 365 -noenc -newkey EC \\
        -pkeyopt ec_paramgen_curve:P-256 -keyout "$1.pem.key" -out "$1.pem" -subj "/CN=$1" "${@:2}"
}
issue link -addext basicConstraints=critical,CA:TRUE
leaf=(-CA link.pem -CAkey link.pem.key -addext basicConstraints=critical,CA:FALSE)
issue key-server "${leaf[@]}" -addext subjectAltName=DNS:keyserver.tlslab.test
issue key-client "${leaf[@]}"
"$1" reference leaf.pem >reference.pem.key
"""


@dataclass(frozen=True)
class Keys:
    """The folder of keys that each role may see."""

    server: Path | None = None
    key_server: Path | None = None


class Keyring:
    """Cells share a key wherever they can, so that it is no difference between them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keys(self, signature: str, chain: str, resources: Resources, stack: Stack) -> Keys:
        """They are kept on this machine, wherever they are made. Raises Refusal."""
        name = "-".join([signature, chain, *(m.name for m in resources.client_modules)])
        folder = self._folder / name
        if not (folder / "server.pem.key").exists():
            arguments = [chain, *SIGNATURES[signature].keygen]
            _make(folder, _SCRIPT, arguments, f"a {signature} certificate", resources, stack)
        if not resources.key_server:
            return Keys(folder)

        link, program = self._folder / f"{name}-link", resources.key_server.server_program
        if not (link / "reference.pem.key").exists():
            _copy(link, folder / "leaf.pem")
            _make(link, _KEYLESS_SCRIPT, [program], "the key server's keys", resources, stack)
        holds_key = resources.options["fallback"] in (True, "on")
        front, back = self._folder / f"{name}-front-{holds_key}", self._folder / f"{name}-back"
        _copy(back, folder / "server.pem.key", link / "link.pem", *link.glob("key-server.*"))
        public = [folder / file for file in ("server.pem", "leaf.pem", "root.pem")]
        _copy(front, *public, link / "link.pem", *link.glob("key-client.*"))
        key = folder / "server.pem.key" if holds_key else link / "reference.pem.key"
        _keep(front / "server.pem.key", key.read_bytes())
        return Keys(front, back)


def _make(
    folder: Path,
    script: str,
    arguments: Sequence[str],
    what: str,
    resources: Resources,
    stack: Stack,
) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "openssl.cnf").write_text(openssl_config(resources.client_modules))
    made = resources.placement.run(
        stack,
        Launch(
            ["bash", "--norc", "-c", script, "tlslab-keys", *arguments],
            environment={"OPENSSL_CONF": f"{KEYS_FOLDER}/openssl.cnf"},
            mounts=[*resources.mounts, Mount(folder, KEYS_FOLDER, writable=True)],
            folder=KEYS_FOLDER,
            network=False,
        ),
        timeout_s=300,
    )
    if made.status != 0:
        raise Refusal(
            "failed",
            f"the stack's openssl could not make {what}. "
            "Check that the engine's module loads, with `tlslab exec -- openssl list -providers`.",
            Cause.NO_START,
            made.complaint,
        )
    for name, content in resources.placement.read(folder, "*.pem*").items():
        _keep(folder / name, content)


def _copy(folder: Path, *files: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for file in files:
        _keep(folder / file.name, file.read_bytes())


def _keep(path: Path, content: bytes) -> None:
    path.touch(mode=0o600)
    path.write_bytes(content)
