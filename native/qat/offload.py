"""The option `offload`, which all three engines have."""

from collections.abc import Mapping

from tlslab import Options, Probe

#: The provider's names for a family, with that of its keys. The others go by their own names.
_OFFERS = {"RSA": "RSA", "ECDSA": "EC,ECDSA"}
#: The ENGINE interface's names. X25519 is the only EVP_PKEY method in these builds that a
#: handshake of ours can use.
_METHODS = {"RSA": "RSA", "ECDSA": "EC", "X25519": "PKEY_CRYPTO"}


class Offloading(Probe):
    def takes_over(self, declared: tuple[str, ...], options: Options) -> tuple[str, ...]:
        return tuple(a for a in declared if options["offload"] in ("all", family(a).lower()))

    def variables(self, algorithms: tuple[str, ...], options: Options) -> Mapping[str, str]:
        families = sorted({family(algorithm) for algorithm in algorithms})
        return {
            "algorithms": ",".join(sorted({_OFFERS.get(family(a), a) for a in algorithms})),
            "methods": ",".join(_METHODS[name] for name in families if name in _METHODS),
            "build": "-with-sw" if options.get("with_sw") else "",
        }


def family(algorithm: str) -> str:
    return algorithm.partition("-")[0]
