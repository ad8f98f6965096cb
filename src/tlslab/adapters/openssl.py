"""openssl.cnf: how an engine's modules get into a server, or into a client's OpenSSL."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tlslab.adapters.templates import render


@dataclass(frozen=True)
class LoadedModule:
    name: str
    #: As seen from inside the stack.
    path: str
    legacy_engine: bool
    settings: Mapping[str, str]


def openssl_config(
    modules: Sequence[LoadedModule], properties: str = "", tls: Mapping[str, str] | None = None
) -> str:
    """`tls` holds SSL_CONF commands, such as Groups, for every context that the program makes."""
    return render(
        "openssl.cnf.j2", {"modules": modules, "properties": properties, "tls": tls or {}}
    )
