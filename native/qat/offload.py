"""What QAT takes over, and the option `offload`, which all three engines have."""

from collections.abc import Mapping
from dataclasses import dataclass

from tlslab import Options, Probe


@dataclass(frozen=True)
class Slices:
    """A kind of unit on the device: our word for it, and telemetry's."""

    word: str
    telemetry: str


PUBLIC_KEY = Slices("public-key", "pke")
_HASH = Slices("hash", "ath")
_CIPHER = Slices("cipher", "ucs")


@dataclass(frozen=True)
class Offloaded:
    #: The value of `offload` that picks it, beside "all".
    choice: str | None
    #: The provider's names for it and for its keys.
    offers: str
    #: The ENGINE interface's name for it.
    method: str | None = None
    #: The fewest requests that a handshake sends for it.
    requests: int = 0
    slices: Slices = PUBLIC_KEY


_RSA = Offloaded("rsa", "RSA", "RSA", requests=1)
_ECDSA = Offloaded("ecdsa", "EC,ECDSA", "EC", requests=1)
ALGORITHMS = {
    # The only EVP_PKEY method in these builds that a handshake uses. It makes a key, then derives.
    "X25519": Offloaded("x25519", "X25519", "PKEY_CRYPTO", requests=2),
    "RSA-2048": _RSA,
    "RSA-3072": _RSA,
    "RSA-4096": _RSA,
    "ECDSA-P256": _ECDSA,
    "ECDSA-P384": _ECDSA,
    "SHA3-256": Offloaded(None, "SHA3-256", slices=_HASH),
    "AES-128-GCM": Offloaded(None, "AES-128-GCM", slices=_CIPHER),
    "AES-256-GCM": Offloaded(None, "AES-256-GCM", slices=_CIPHER),
}


class Offloading(Probe):
    def takes_over(self, declared: tuple[str, ...], options: Options) -> tuple[str, ...]:
        return tuple(a for a in declared if options["offload"] in ("all", ALGORITHMS[a].choice))

    def variables(self, algorithms: tuple[str, ...], options: Options) -> Mapping[str, str]:
        taken = [ALGORITHMS[algorithm] for algorithm in sorted(algorithms)]
        return {
            "algorithms": ",".join(sorted({each.offers for each in taken})),
            "methods": ",".join(dict.fromkeys(each.method for each in taken if each.method)),
            "build": "-with-sw" if options.get("with_sw") else "",
        }
