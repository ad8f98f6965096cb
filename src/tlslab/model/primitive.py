"""The primitives that can be timed without a network, and their operations."""

from collections.abc import Iterable

from tlslab.model.names import fold, pick

_SIGNING = ("sign", "verify")

#: For each algorithm, its operations.
PRIMITIVES: dict[str, tuple[str, ...]] = {
    "RSA-2048": _SIGNING,
    "RSA-3072": _SIGNING,
    "RSA-4096": _SIGNING,
    "ECDSA-P256": _SIGNING,
    "ECDSA-P384": _SIGNING,
    "Ed25519": _SIGNING,
    "X25519": ("keygen", "derive"),
    "ML-KEM-768": ("keygen", "encapsulate", "decapsulate"),
    "ML-DSA-65": _SIGNING,
    "Falcon-512": _SIGNING,
    "SLH-DSA-SHA2-128f": _SIGNING,
    "SLH-DSA-SHA2-128s": _SIGNING,
    "SHA2-256": ("digest", "chain"),
    "SHA2-512": ("digest",),
    "SHA3-256": ("digest",),
    "AES-128-GCM": ("encrypt",),
    "AES-256-GCM": ("encrypt",),
    "AES-128-XTS": ("encrypt",),
}
#: What has to be said wherever an algorithm's figures are shown.
CAVEATS = {
    "Falcon-512": "FN-DSA-512 is measured as round-3 Falcon-512 until FN-DSA has a TLS code point.",
}
OPERATIONS = tuple(dict.fromkeys(o for operations in PRIMITIVES.values() for o in operations))
#: The operations whose cost depends on the size of their input.
SIZED = ("digest", "encrypt")
DEFAULT_SIZES_BYTES = (32, 256, 2048, 16_384, 131_072, 1 << 20, 4 << 20)
#: What `tlslab speed` times unless told otherwise.
PUBLIC_KEY = (
    *("RSA-2048", "ECDSA-P256", "ECDSA-P384", "Ed25519", "X25519", "ML-KEM-768", "ML-DSA-65"),
    *("Falcon-512", "SLH-DSA-SHA2-128f"),
)

_ALIASES = {
    "RSA": "RSA-2048",
    "RSA2K": "RSA-2048",
    "ECDSA": "ECDSA-P256",
    "P-256": "ECDSA-P256",
    "P-384": "ECDSA-P384",
    "FN-DSA-512": "Falcon-512",
    "SLH-DSA": "SLH-DSA-SHA2-128f",
    "SHA-256": "SHA2-256",
    "SHA-512": "SHA2-512",
    "AES-GCM": "AES-128-GCM",
    "AES-XTS": "AES-128-XTS",
}


def algorithm_named(name: object) -> str:
    """Raises ValueError, with the nearest valid name."""
    aliases = {fold(alias): algorithm for alias, algorithm in _ALIASES.items()}
    return aliases.get(fold(str(name))) or pick(str(name), {a: a for a in PRIMITIVES}, "algorithm")


def caveat_of(algorithms: Iterable[str], own: str | None = None) -> str | None:
    """The user's `own` sentence, and then those of the algorithms that it does not hold."""
    theirs = [CAVEATS[a] for a in algorithms if a in CAVEATS and CAVEATS[a] not in (own or "")]
    return " ".join(filter(None, [own, *theirs])) or None


def operations_of(algorithm: str, asked: Iterable[str] | None) -> list[str]:
    return [o for o in PRIMITIVES[algorithm] if asked is None or o in asked]
