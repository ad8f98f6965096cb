"""One handshake by the stack's own `openssl s_client`: a witness independent of tlsload.

Where it fails, further ones find out which part of the offer the server refuses.
"""

import ipaddress
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache

from tlslab.adapters.server import KEYS_FOLDER
from tlslab.hosts.process import Finished, last_words
from tlslab.measure.trial.context import TrialContext
from tlslab.model.algorithms import CIPHERS, GROUPS, SIGNATURES
from tlslab.model.causes import Cause
from tlslab.model.refusal import Refusal
from tlslab.model.scenario import Scenario
from tlslab.model.trial import Negotiated

_OTHER_GROUPS = (
    *("P-256", "P-384", "P-521", "X448", "ffdhe2048", "ffdhe3072", "ffdhe4096"),
    *("MLKEM512", "MLKEM1024", "SecP256r1MLKEM768", "SecP384r1MLKEM1024"),
)
_OTHER_CIPHERS = ("TLS_AES_128_CCM_SHA256", "TLS_AES_128_CCM_8_SHA256")
_TIMED_OUT = 124


@dataclass(frozen=True)
class Witnessed:
    """What s_client saw. The names are OpenSSL's own, so they may enter a reason."""

    finished: Finished
    #: s_client came as far as its own Finished. Whether the server then wants a certificate shows
    #: only in its answer to a request, which is tlsload's to send.
    completed: bool
    version: str | None
    negotiated: Negotiated
    key_bits: int | None
    certificate_requested: bool

    @classmethod
    def of(cls, finished: Finished) -> "Witnessed":
        # Whatever the server sends after the handshake follows this line.
        summary = finished.stdout.partition("Verify return code:")[0]

        def field(pattern: str) -> str | None:
            match = re.search(rf"^{pattern}", summary, re.MULTILINE)
            return match[1] if match else None

        bits = field(r"Server public key is (\d+) bit")
        return cls(
            finished,
            completed="SSL_connect:SSLv3/TLS write finished" in finished.stderr,
            version=field(r"Protocol: TLSv([\d.]+)"),
            negotiated=Negotiated(
                group=field(r"Negotiated TLS1.3 group: (\w+)")
                or field(r"Peer Temp Key: (?:ECDH, )?([\w-]+)"),
                signature=field(r"Peer signature type: (\S+)"),
                cipher=field(r"New, \S+, Cipher is ([\w-]+)"),
                resumed=0,
            ),
            key_bits=int(bits) if bits else None,
            certificate_requested="read server certificate request" in finished.stderr,
        )

    def refusal(self, reason: str, cause: Cause = Cause.WRONG_HANDSHAKE) -> Refusal:
        lines = self.finished.stderr.splitlines()
        said = last_words("\n".join(line for line in lines if not line.startswith("SSL_connect:")))
        return Refusal("failed", reason, cause, "" if self.completed else said)


def check_handshake(context: TrialContext, scenario: Scenario) -> Witnessed | None:
    """Raises Refusal unless the server negotiates the scenario. None: s_client cannot tell."""
    name = context.setup.study.server_name or _name_in(context.target)
    offers = _offers(scenario, name)

    @cache
    def attempt(*widened: str) -> Witnessed:
        words = ["s_client", "-state", "-connect", context.target]
        if context.keys:
            words += ["-CAfile", f"{KEYS_FOLDER}/root.pem", "-verify_return_error"]
        for parameter, (exact, wide) in offers.items():
            words += wide if parameter in widened else exact
        return Witnessed.of(context.openssl(context.resources.client_modules, *words))

    exact = attempt()
    if exact.completed:
        if found := _differences(exact, scenario, ("group", "signature", "cipher")):
            raise exact.refusal(found)
        return exact
    context.checked_counts()
    if "excessive message size" in exact.finished.stderr:  # it holds 100 KiB of certificates
        return None
    if reason := _apart_from_the_offer(exact, context):
        raise exact.refusal(reason, Cause.ERRORS)
    at_fault = _at_fault(list(offers), lambda widened: attempt(*widened).completed)
    if not at_fault:
        raise exact.refusal(_refuses_all(name, is_target=not context.keys))
    widened = attempt(*at_fault)
    raise widened.refusal(_blame(at_fault, widened, scenario, name))


def _name_in(target: str) -> str | None:
    """An address is no name, and is not sent as one."""
    host = target.rpartition(":")[0].strip("[]")
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host.removesuffix(".")
    return None


def _offers(scenario: Scenario, name: str | None) -> dict[str, tuple[list[str], list[str]]]:
    """By parameter, the words that offer what the load will, and those that offer more."""
    groups = ":".join(dict.fromkeys([scenario.group, *GROUPS, *_OTHER_GROUPS]))
    ciphers = ":".join(dict.fromkeys([scenario.cipher, *CIPHERS, *_OTHER_CIPHERS]))
    unnamed, named = ["-noservername"], ["-servername", name or "localhost"]
    return {
        "version": (["-tls1_3"], ["-min_protocol", "TLSv1", "-cipher", "ALL:@SECLEVEL=0"]),
        "group": (["-groups", scenario.group], ["-groups", groups]),
        "signature": (["-sigalgs", scenario.scheme], []),
        "cipher": (["-ciphersuites", scenario.cipher], ["-ciphersuites", ciphers]),
        "alpn": (["-alpn", "http/1.1"], []),
        "name": (named, unnamed) if name else (unnamed, named),
    }


def _at_fault(parameters: list[str], completes: Callable[[list[str]], bool]) -> list[str]:
    """The fewest parameters that must be widened; none if no offer will do."""
    if alone := next((one for one in parameters if completes([one])), None):
        return [alone]
    # Another name is no wider than the first, so it is changed only if it must be.
    starts = ([one for one in parameters if one != "name"], parameters)
    needed = next(filter(completes, starts), [])
    for parameter in list(needed):
        if completes(fewer := [one for one in needed if one != parameter]):
            needed = fewer
    return needed


def _apart_from_the_offer(seen: Witnessed, context: TrialContext) -> str | None:
    said, target = seen.finished.stderr, context.target
    if seen.finished.status == _TIMED_OUT:
        return (
            f"{target} did not answer a handshake in time. Check the address and any firewall; "
            "if the server is only slow, raise --timeout."
        )
    if "BIO_lookup" in said:
        return f"the name in {target} does not resolve. Check it, or give an address."
    if "connect:errno" in said:
        return f"nothing accepts connections at {target}. Check that the server runs there."
    if "SSL_connect:" not in said:
        return "the stack's `openssl s_client` did not start. See `tlslab doctor`."
    if "wrong version number" in said or "packet length too long" in said:
        return f"what answers at {target} does not speak TLS. Check the port."
    if "certificate verify failed" in said:
        return "the server does not present the certificate that tlslab made. Check its config."
    if "bad signature" in said:
        return "the server's signature does not verify. Check its key and its engine."
    return None


def _blame(at_fault: Collection[str], seen: Witnessed, scenario: Scenario, name: str | None) -> str:
    # Before 1.3 the other parameters mean other things, so nothing is known of them.
    if "version" in at_fault:
        return (
            f"the server speaks TLS {seen.version or 'of an older version'} and not TLS 1.3, which "
            "is all that tlslab measures. Turn on TLS 1.3 in its config."
        )
    faults = [_differences(seen, scenario, at_fault)]
    if "alpn" in at_fault:
        faults.append(
            "the server refuses http/1.1 in ALPN, and tlslab speaks nothing else. "
            "Add http/1.1 to its protocols."
        )
    if "name" in at_fault:
        fault = f"refuses the name {name}" if name else "needs a name in the hello (SNI)"
        faults.append(f"the server {fault}. Give one that it serves with --server-name.")
    return " Also, ".join(filter(None, faults)) or (
        f"the server refused {scenario.name}'s handshake once and then made it. If it is a pool, "
        "give all its nodes the same config."
    )


def _differences(seen: Witnessed, scenario: Scenario, parameters: Collection[str]) -> str | None:
    got, schemes = seen.negotiated, [signature.tls_name for signature in SIGNATURES.values()]
    compared = [
        (f"the {what}", found, asked, known)
        for parameter, what, found, asked, known in (
            ("group", "group", got.group, scenario.group, list(GROUPS)),
            ("signature", "signature scheme", got.signature, scenario.scheme, schemes),
            ("cipher", "cipher", got.cipher, scenario.cipher, list(CIPHERS)),
        )
        if parameter in parameters
    ]
    key = SIGNATURES[scenario.signature]
    if key.key_bits not in (None, seen.key_bits) and got.signature == scenario.scheme:
        shown = f"{key.names['openssl']}-{seen.key_bits}"
        compared.append(("the key", shown, key.name, list(SIGNATURES)))
    wrong = [row for row in compared if (row[1] or "").lower() != row[2].lower()]
    if not wrong:
        return None
    facts = (
        f"{what} {found or '(not shown)'} instead of {asked}" for what, found, asked, _ in wrong
    )
    text = f"the server negotiated {' and '.join(facts)}."
    if got.signature and got.signature.startswith("rsa_pss_pss"):
        text += " Its key is of the type RSA-PSS, not plain RSA."
    remedy = f"Make its config offer what {scenario.name} asks"
    if all(found in known for _, found, _, known in wrong):
        return f"{text} {remedy}, or name a scenario that asks for that."
    return f"{text} No scenario can ask for that, which is a limit of tlslab. {remedy}."


def _refuses_all(name: str | None, *, is_target: bool) -> str:
    text = "the server refuses every version, group, signature and cipher that was offered."
    if not is_target:
        return f"{text} See server.log."
    doubt = f"It may not serve the name {name}" if name else "It may need a name in the hello (SNI)"
    return f"{text} {doubt}: give one that it serves with --server-name. Otherwise see its logs."
