"""One handshake by the stack's own `openssl s_client`: a witness independent of tlsload."""

import re

from tlslab.measure.refusal import Refusal
from tlslab.measure.stage import Stage
from tlslab.model.scenario import CIPHERS, GROUPS, Scenario
from tlslab.model.trial import Negotiated
from tlslab.servers.base import KEYS_FOLDER

_OTHER_GROUPS = ("P-256", "P-384", "P-521", "X448", "MLKEM512", "MLKEM1024", "SecP256r1MLKEM768")


def check_handshake(stage: Stage, scenario: Scenario) -> Negotiated:
    """Raises Refusal unless the server negotiates the scenario."""
    modules = stage.equipment.client_modules
    common = ["s_client", "-brief", "-connect", stage.target]
    if stage.keys:
        common += ["-CAfile", f"{KEYS_FOLDER}/root.pem", "-verify_return_error"]
    exact = stage.openssl(
        modules,
        *common,
        *("-tls1_3", "-groups", scenario.group, "-sigalgs", scenario.scheme),
        *("-ciphersuites", scenario.cipher),
    )
    seen = parse_brief(exact.stderr)
    if exact.status == 0 and seen.cipher and not differences(seen, scenario):
        return seen
    if exact.status != 0:
        stage.checked_counts()
        # Offered everything, a server that refused the scenario shows what it wants instead.
        groups = ":".join(dict.fromkeys([scenario.group, *GROUPS, *_OTHER_GROUPS]))
        ciphers = ":".join(dict.fromkeys([scenario.cipher, *CIPHERS]))
        seen = parse_brief(
            stage.openssl(modules, *common, "-groups", groups, "-ciphersuites", ciphers).stderr
        )
    if found := differences(seen, scenario):
        raise Refusal(
            "failed",
            f"the server negotiated {' and '.join(found)}. "
            f"Make its config offer what {scenario.name} asks, or name another scenario.",
        )
    raise Refusal(
        "failed",
        f"`openssl s_client` could not complete a {scenario.group} handshake with "
        f"{scenario.scheme}: {exact.complaint}. Check that the server runs and has both.",
    )


def parse_brief(text: str) -> Negotiated:
    def field(pattern: str) -> str | None:
        match = re.search(rf"^{pattern}", text, re.MULTILINE)
        return match[1] if match else None

    return Negotiated(
        group=field(r"Negotiated TLS1.3 group: (\w+)")
        or field(r"Peer Temp Key: (?:ECDH, )?([\w-]+)"),
        signature=field(r"Signature type: (\S+)"),
        cipher=field(r"Ciphersuite: (\S+)"),
        resumed=0,
    )


def differences(seen: Negotiated, scenario: Scenario) -> list[str]:
    if not seen.cipher:
        return []
    return [
        f"the {what} {found or '(not shown)'} instead of {asked}"
        for what, found, asked in (
            ("group", seen.group, scenario.group),
            ("signature scheme", seen.signature, scenario.scheme),
            ("cipher", seen.cipher, scenario.cipher),
        )
        if (found or "").lower() != asked.lower()
    ]
