"""Keys and certificates, made by the stack's own OpenSSL for one run and deleted with it."""

from collections.abc import Sequence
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


def server_keys(
    keyring: Path, signature: str, chain: str, resources: Resources, stack: Stack
) -> Path:
    """Their folder in `keyring`, on this machine wherever they are made. Raises Refusal.

    Cells share a key wherever they can, so that it is no difference between them.
    """
    folder = keyring / "-".join([signature, chain, *(m.name for m in resources.client_modules)])
    if not (folder / "server.pem.key").exists():
        arguments = [chain, *SIGNATURES[signature].keygen]
        make_keys(folder, _SCRIPT, arguments, f"a {signature} certificate", resources, stack)
    return folder


def make_keys(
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
        write_key(folder / name, content)


def copy_keys(folder: Path, *files: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for file in files:
        write_key(folder / file.name, file.read_bytes())


def write_key(path: Path, content: bytes) -> None:
    path.touch(mode=0o600)
    path.write_bytes(content)
