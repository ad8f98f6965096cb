"""A lab on this machine: real sshd in network namespaces, joined by a bridge with no way out.

The hosts share this machine's files, processes and CPUs; each has its own cache folder.
"""

import contextlib
import os
import secrets
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from product import wait_until

from tlslab.hosts.claims import free_port
from tlslab.hosts.host import LocalHost

# The range set aside for benchmarks (RFC 2544).
NETWORK = "198.18.0"


def ip(*words):
    subprocess.run(["ip", *map(str, words)], check=True)


@dataclass
class TestLab:
    __test__ = False

    folder: Path
    prefix: str
    addresses: dict[str, str] = field(default_factory=dict)
    daemons: dict[str, subprocess.Popen] = field(default_factory=dict)

    def namespace(self, name):
        return f"{self.prefix}-{name}"

    def inside(self, name):
        """The words that run a command on a host; the orchestrator's is "desk"."""
        return ["ip", "netns", "exec", self.namespace(name)]

    def set_link(self, name, state):
        """Pulls the host's cable ("down") or plugs it in ("up")."""
        ip("-n", self.namespace("desk"), "link", "set", f"to-{name}", state)

    def programs_on(self, name):
        listed = subprocess.check_output(["ip", "netns", "pids", self.namespace(name)], text=True)
        names = LocalHost().read(f"/proc/{pid}/comm" for pid in listed.split())
        return {text.decode().strip() for text in names.values()}

    def file(self, servers, loads, *, name="lab.toml", ssh="", runtimes=None):
        lines = ["[ssh]", 'config = "ssh config"', "patience = 8", ssh]
        for host in [*servers, *loads]:
            lines += [
                f"[hosts.{host}]",
                f'role = "{"server" if host in servers else "load"}"',
                f'address = "{self.addresses[host]}"',
                f'runtime = "{(runtimes or {}).get(host, "local")}"',
                "price_per_hour = 2",
            ]
        (self.folder / name).write_text("\n".join(lines))
        return self.folder / name


@contextlib.contextmanager
def lab_hosts(folder, names, *, one_cache=False):
    """Needs root. Hosts are reached by their names, through an ssh config file."""
    lab = TestLab(folder, f"tlslab-{secrets.token_hex(3)}")
    keygen(folder / "user key")
    config = f'IdentityFile "{folder}/user key"\nIdentitiesOnly yes\nUser root\n'
    with contextlib.ExitStack() as made:
        desk = _add_namespace(lab, "desk", made)
        ip("-n", desk, "link", "add", "bridge0", "type", "bridge")
        ip("-n", desk, "address", "add", f"{NETWORK}.1/24", "dev", "bridge0")
        ip("-n", desk, "link", "set", "bridge0", "up")
        for number, name in enumerate(names, 2):
            lab.addresses[name] = f"{NETWORK}.{number}"
            own = _add_namespace(lab, name, made)
            ip(
                "-n",
                desk,
                "link",
                "add",
                f"to-{name}",
                "type",
                "veth",
                "peer",
                "eth0",
                "netns",
                own,
            )
            ip("-n", desk, "link", "set", f"to-{name}", "master", "bridge0", "up")
            ip("-n", own, "address", "add", f"{lab.addresses[name]}/24", "dev", "eth0")
            ip("-n", own, "link", "set", "eth0", "up")
            _start_sshd(lab, name, folder / ("cache" if one_cache else f"{name}.cache"))
            config += f"Host {name}\n  HostName {lab.addresses[name]}\n"
        (folder / "ssh config").write_text(config)
        for name in names:
            wait_until(lambda name=name: "listening" in (folder / f"{name}.log").read_text())
        yield lab


def _add_namespace(lab, name, made):
    ip("netns", "add", lab.namespace(name))
    made.callback(_remove_namespace, lab, name)
    ip("-n", lab.namespace(name), "link", "set", "lo", "up")
    return lab.namespace(name)


def _remove_namespace(lab, name):
    """Whatever runs in it was started by this lab's sshd or its orchestrator."""
    for pid in subprocess.check_output(["ip", "netns", "pids", lab.namespace(name)]).split():
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), 15)
    if name in lab.daemons:
        lab.daemons[name].wait()
    ip("netns", "delete", lab.namespace(name))


@contextlib.contextmanager
def loopback_host(folder):
    """A lab file whose one host is this machine itself, so that its Docker can be used."""
    with loopback_sshd(folder, "solo") as port:
        key = (folder / "solo.key.pub").read_text().strip()
        (folder / "lab.toml").write_text(
            f"port = {free_port()}\n"
            '[ssh]\nidentity_file = "user key"\nconfig = "/dev/null"\naccept_new = false\n'
            f'[hosts.solo]\nrole = "server"\nssh = "root@127.0.0.1"\nssh_port = {port}\n'
            f'address = "127.0.0.1"\nhost_key = "{key}"\n'
        )
        yield folder / "lab.toml"


@contextlib.contextmanager
def loopback_sshd(folder, name, authority=None):
    """Gives its port. With the key of an authority, it shows a certificate."""
    lab, port = TestLab(folder, "", {name: "127.0.0.1"}), free_port()
    if not (folder / "user key").exists():
        keygen(folder / "user key")
    _start_sshd(lab, name, folder / "cache", port, confined=False, authority=authority)
    try:
        wait_until(lambda: "listening" in (folder / f"{name}.log").read_text())
        yield port
    finally:
        lab.daemons[name].terminate()
        lab.daemons[name].wait()


def _start_sshd(lab, name, cache, port=22, *, confined=True, authority=None):
    folder = lab.folder
    keygen(folder / f"{name}.key")
    (folder / "home").mkdir(exist_ok=True)
    Path("/run/sshd").mkdir(exist_ok=True)
    settings = [
        f"ListenAddress {lab.addresses[name]}:{port}",
        f'HostKey "{folder}/{name}.key"',
        f'AuthorizedKeysFile "{folder}/user key.pub"',
        f'SetEnv "XDG_CACHE_HOME={cache}" "HOME={folder}/home"',
        "PidFile none",
        "StrictModes no",
        "UsePAM yes",
        "PasswordAuthentication no",
        "KbdInteractiveAuthentication no",
    ]
    if authority:
        signing = ["-s", authority, "-I", name, "-h", "-n", lab.addresses[name]]
        subprocess.run(["ssh-keygen", "-q", *signing, folder / f"{name}.key.pub"], check=True)
        settings.append(f'HostCertificate "{folder}/{name}.key-cert.pub"')
    (folder / f"{name}.conf").write_text("\n".join(settings) + "\n")
    (folder / f"{name}.log").touch()
    words = ["/usr/sbin/sshd", "-D", "-E", folder / f"{name}.log", "-f", folder / f"{name}.conf"]
    lab.daemons[name] = subprocess.Popen([*lab.inside(name) * confined, *words])


def keygen(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
