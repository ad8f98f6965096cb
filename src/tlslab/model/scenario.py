"""A scenario: what is negotiated and done."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from tlslab.model.names import fold, pick
from tlslab.model.primitive import PRIMITIVES, algorithm_named, caveat_of
from tlslab.model.quantities import Bytes, Portion, Whole, address
from tlslab.model.user_config import UserConfig, Word


@dataclass(frozen=True)
class Signature:
    algorithm: str
    #: The TLS signature scheme, as OpenSSL and tlsload name it.
    scheme: str
    #: What `openssl genpkey` needs to make such a key.
    keygen: tuple[str, ...]


#: Each key-exchange group, with the algorithms that it is made of.
GROUPS = {
    "X25519": ("X25519",),
    "X25519MLKEM768": ("ML-KEM-768", "X25519"),
    "MLKEM768": ("ML-KEM-768",),
}
SIGNATURES = {
    signature.algorithm: signature
    for signature in (
        *(
            Signature(
                f"RSA-{bits}",
                "rsa_pss_rsae_sha256",
                ("-algorithm", "RSA", "-pkeyopt", f"rsa_keygen_bits:{bits}"),
            )
            for bits in (2048, 3072, 4096)
        ),
        Signature(
            "ECDSA-P256",
            "ecdsa_secp256r1_sha256",
            ("-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256"),
        ),
        Signature("ML-DSA-65", "mldsa65", ("-algorithm", "ML-DSA-65")),
        Signature("Falcon-512", "falcon512", ("-algorithm", "falcon512")),
    )
}
CIPHERS = ("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256")
ALGORITHMS = tuple(PRIMITIVES)
#: The back ends that tlslab supplies. Any other is the address of the user's own service.
NO_BACKEND, BUILT_IN = "none", "built-in"
MAX_RESPONSE_BYTES = 64 << 20


def one_of(what: str, *names: str) -> BeforeValidator:
    return BeforeValidator(lambda name: pick(str(name), {n: n for n in names}, what))


def _one_line(text: str) -> str:
    # A byte that is no UTF-8 reaches us as half a character, which cannot be stored.
    return " ".join(text.encode(errors="replace").decode().split())


def _backend(text: str) -> str:
    known = {fold(name): name for name in (NO_BACKEND, BUILT_IN)}
    try:
        return known.get(fold(text)) or address(text.strip().removeprefix("http://").rstrip("/"))
    except ValueError:
        raise ValueError(
            f'{text[:80]!r} is no back end. Write "built-in", "none", or the HOST:PORT of a '
            "plain HTTP service of yours."
        ) from None


def _path(text: str) -> str:
    if not re.fullmatch(r"/[A-Za-z0-9._~%!$&()*+,;=:@/?-]{0,1023}", text):
        raise ValueError(f"{text[:80]!r} must be a path such as /index.html, with no spaces.")
    return text


Algorithm = Annotated[str, BeforeValidator(algorithm_named)]
Backend = Annotated[str, AfterValidator(_backend)]
Requests = Annotated[Whole, Field(ge=1, le=100_000)]
ResponseBytes = Annotated[Bytes, Field(ge=1, le=MAX_RESPONSE_BYTES)]
RequestPath = Annotated[str, AfterValidator(_path)]
Chain = Annotated[
    Literal["self-signed", "intermediate"], one_of("chain", "self-signed", "intermediate")
]
Sentence = Annotated[str, AfterValidator(_one_line)]


class Scenario(UserConfig):
    name: Word
    summary: Sentence = ""
    aliases: tuple[str, ...] = ()
    #: The user's own sentence. `whole_caveat` is what is shown.
    caveat: Sentence | None = None
    group: Annotated[str, one_of("group", *GROUPS)]
    signature: Annotated[str, one_of("signature", *SIGNATURES)]
    cipher: Annotated[str, one_of("cipher", *CIPHERS)] = CIPHERS[0]
    chain: Chain = "self-signed"
    #: Whether a study that names no scenario takes this one.
    by_default: bool = True

    #: The share of connections that resume a session.
    resumed: Portion = 0.0
    requests: Requests = 1
    #: None: the two bytes "ok", or whatever the user's service sends.
    response_bytes: ResponseBytes | None = None
    path: RequestPath = "/"
    backend: Backend = NO_BACKEND

    @property
    def service(self) -> str | None:
        """The address of the user's own HTTP service, if that is the back end."""
        return None if self.backend in (NO_BACKEND, BUILT_IN) else self.backend

    @property
    def scheme(self) -> str:
        return SIGNATURES[self.signature].scheme

    @property
    def algorithms(self) -> tuple[str, ...]:
        """What the server computes for one handshake: the key exchange, then the signature."""
        return (*GROUPS[self.group], self.signature)

    @property
    def whole_caveat(self) -> str | None:
        """With those of its algorithms. Shown wherever the scenario is."""
        return caveat_of(self.algorithms, self.caveat)

    def operation(self, algorithm: str) -> Literal["key-exchange", "signature"]:
        return "signature" if algorithm == self.signature else "key-exchange"
