"""How `ssh` is called for a lab's host, by tlslab and by Ansible alike."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tlslab.hosts.ssh_trust import Login, Trust, quoted, trust_in
from tlslab.model.errors import InputError
from tlslab.model.lab import Lab

_MOST_JUMPS = 5


@dataclass(frozen=True)
class Route:
    destination: str
    options: Sequence[str]
    #: Of each jump host in turn, and then of the host itself.
    trusts: Sequence[Trust]


def route_to(lab: Lab, name: str) -> Route:
    ssh, host = lab.ssh, lab.hosts[name]
    destination = host.ssh or name
    given = {
        "User": None if "@" in destination else ssh.user,
        "Port": host.ssh_port or ssh.port,
        "IdentityFile": ssh.identity_file and quoted(ssh.identity_file),
    }
    return _route(lab, destination, given, ssh.jump, name, _MOST_JUMPS)


def _route(
    lab: Lab,
    destination: str,
    given: Mapping[str, object],
    jump: str | None,
    name: str | None,
    jumps_left: int,
) -> Route:
    config = ["-F", str(lab.ssh.config)] if lab.ssh.config else []
    login = Login.of([*config, *_options({**given, "ProxyJump": jump}), destination])
    trusts = [trust_in(lab, login, name)]
    settings = {
        **given,
        **trusts[0].settings,
        "BatchMode": "yes",
        # It would rewrite the user's known hosts.
        "UpdateHostKeys": "no",
        # Any quieter, ssh would not say why it refused a key.
        "LogLevel": "INFO",
        "ConnectTimeout": lab.ssh.patience,
        "ServerAliveInterval": max(1, lab.ssh.patience // 4),
        "ServerAliveCountMax": 3,
        "ForwardAgent": "no",
        "RequestTTY": "no",
    }
    if jumps := login.settings.get("proxyjump"):
        # ProxyJump would hand none of these options to the jump host's ssh.
        via = _last_jump(lab, jumps, jumps_left)
        far_end = f"[{login.settings['hostname']}]:{login.settings['port']}"
        proxy = ["ssh", *via.options, "-W", far_end, "--", via.destination]
        settings["ProxyCommand"] = shlex.join(proxy).replace("%", "%%")
        trusts = [*via.trusts, *trusts]
    return Route(destination, [*config, *_options(settings)], trusts)


def _last_jump(lab: Lab, jumps: str, jumps_left: int) -> Route:
    if not jumps_left:
        raise InputError(
            f"The way through {jumps} has over {_MOST_JUMPS} jump hosts, or is a circle. "
            "Correct ProxyJump in your ssh config."
        )
    earlier, _, last = jumps.rpartition(",")
    port = re.search(r":(\d+)$", last)
    destination = re.sub(r"[][]|:\d+$", "", last)
    # It may use a connection of the user's, but leaves none that their own ssh would then trust.
    given = {"Port": port and port[1], "ControlMaster": "no"}
    return _route(lab, destination, given, earlier, None, jumps_left - 1)


def _options(settings: Mapping[str, object]) -> list[str]:
    return [word for key, value in settings.items() if value for word in ("-o", f"{key}={value}")]
