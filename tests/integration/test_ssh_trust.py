"""Which host keys a lab accepts, against real sshd on loopback."""

import json
import os
import re
import shlex
import subprocess

import pytest
from lab_hosts import keygen, loopback_sshd
from product import tlslab

from tlslab.infra.prepare import inventory
from tlslab.infra.survey import wait_for_ssh
from tlslab.model.errors import TlslabError
from tlslab.model.lab import load_lab

pytestmark = pytest.mark.skipif(
    os.getuid() != 0 and not os.environ.get("CI"), reason="making test hosts needs root"
)
STRICT = "StrictHostKeyChecking yes"


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    for name in ("authority", "other"):
        keygen(folder / f"{name}.key")
    with loopback_sshd(folder, "box") as box, loopback_sshd(folder, "gate") as gate:
        yield folder, {"box": box, "gate": gate}


class Desk:
    """A user's files. In them, {box} is that host's name in known hosts, and {box_key} its key."""

    def __init__(self, folder, hosts):
        self.folder, (self.keys, self.ports) = folder, hosts
        self.known, self.lab = folder / "known hosts", folder / "lab.toml"
        self.words = {name: f"[127.0.0.1]:{port}" for name, port in self.ports.items()}
        for file in self.keys.glob("*.key.pub"):
            self.words[f"{file.name.split('.')[0]}_key"] = " ".join(file.read_text().split()[:2])
        self.words["folder"] = folder

    def write(self, known="", config="", ssh="", host=""):
        lines = [config, "Host *", "HostName 127.0.0.1", "User root", "IdentitiesOnly yes"]
        lines += [
            f'IdentityFile "{self.keys}/user key"',
            'UserKnownHostsFile "{folder}/known hosts"',
        ]
        lines += ["GlobalKnownHostsFile /dev/null"]
        lines += [f"Host {name}\nPort {port}" for name, port in self.ports.items()]
        lab = f'[ssh]\nconfig = "ssh config"\n{ssh}\n'
        lab += f'[hosts.box]\nrole = "server"\naddress = "127.0.0.1"\n{host}\n'
        texts = {"ssh config": "\n".join(lines), "known hosts": known, "lab.toml": lab}
        for name, text in texts.items():
            (self.folder / name).write_text(text.format(**self.words) + "\n")

    def logins(self, name="box"):
        return (self.keys / f"{name}.log").read_text().count("Accepted publickey")

    def connect(self):
        before = self.known.read_bytes()
        wait_for_ssh(load_lab(self.lab), 0)
        assert self.known.read_bytes() == before

    def refusal(self):
        before = self.logins(), self.known.read_bytes()
        with pytest.raises(TlslabError, match="Host key verification failed") as refused:
            wait_for_ssh(load_lab(self.lab), 3600)
        assert (self.logins(), self.known.read_bytes()) == before
        return str(refused.value)

    @property
    def first_uses(self):
        file = self.lab.with_suffix(".known_hosts")
        return file.read_text().splitlines() if file.exists() else []


@pytest.fixture
def desk(tmp_path, hosts):
    (tmp_path / "my desk").mkdir()
    return Desk(tmp_path / "my desk", hosts)


WAYS_TO_KNOW = {
    "by address and port": ("{box} KEY", ""),
    "strictly": ("{box} KEY", STRICT),
    "leniently": ("{box} KEY", "StrictHostKeyChecking accept-new"),
    "carelessly and quietly": ("{box} KEY", "StrictHostKeyChecking no\nLogLevel QUIET"),
    "by a pattern": ("*127.0.0.* KEY", ""),
    "by an alias": ("rack-7 KEY", "HostKeyAlias rack-7"),
    "in a second file": ("{box} KEY", 'UserKnownHostsFile /dev/null "{folder}/known hosts"'),
    "in a global file": (
        "{box} KEY",
        'UserKnownHostsFile /dev/null\nGlobalKnownHostsFile "{folder}/known hosts"',
    ),
}


@pytest.mark.parametrize(("known", "config"), WAYS_TO_KNOW.values(), ids=WAYS_TO_KNOW)
def test_a_host_that_the_user_knows_must_show_that_key(desk, known, config):
    desk.write("# mine\n" + known.replace("KEY", "{other_key}"), config)
    assert f"delete its line in {desk.known}:2" in desk.refusal()
    desk.write(known.replace("KEY", "{box_key}"), config)
    desk.connect()
    assert desk.first_uses == []


def test_a_hashed_name_outweighs_a_key_that_the_lab_once_took_on_trust(desk):
    desk.write()
    desk.connect()
    desk.write("{box} {other_key}")
    subprocess.run(["ssh-keygen", "-H", "-f", desk.known], check=True, capture_output=True)
    assert f"{desk.known}:1" in desk.refusal()


def test_a_known_hosts_command_is_asked(desk):
    desk.write(config="KnownHostsCommand /usr/bin/env echo %H {other_key}")
    assert "your KnownHostsCommand" in desk.refusal()
    desk.write(config="KnownHostsCommand /usr/bin/env echo %H {box_key}")
    desk.connect()


def test_a_host_under_an_authority_needs_its_certificate(desk):
    with loopback_sshd(desk.keys, "signed", authority=desk.keys / "authority.key") as port:
        desk.write("@cert-authority * {authority_key}", host=f"ssh_port = {port}")
        desk.connect()
    desk.write("@cert-authority * {authority_key}")
    desk.refusal()
    assert desk.first_uses == []


@pytest.mark.parametrize("host", ["", 'host_key = "{box_key}"'])
def test_a_revoked_key_is_refused_and_stands_in_no_other_keys_way(desk, host):
    desk.write("@revoked {box} {box_key}", host=host)
    assert f"revoked in {desk.known}" in desk.refusal()
    desk.write("@revoked * {other_key}", host=host)
    desk.connect()


def test_an_unknown_host_is_trusted_once_and_checked_ever_after(desk):
    desk.write()
    desk.connect()
    assert desk.first_uses == [f"box {desk.words['box_key']}"]
    desk.write(host=f"ssh_port = {desk.ports['gate']}")
    assert "lab.known_hosts:1" in desk.refusal()


@pytest.mark.parametrize(
    "settings",
    [
        {"config": STRICT},
        {"config": STRICT, "ssh": 'known_hosts = "lab.known_hosts"'},
        {"ssh": "accept_new = false"},
    ],
)
def test_strict_settings_take_no_key_on_trust_and_the_remedy_works(desk, settings):
    desk.write(**settings)
    remedy = shlex.split(re.search("`(.*)`", desk.refusal())[1])
    assert desk.first_uses == []
    (desk.folder / "agree").write_text("#!/bin/sh\necho yes\n")
    (desk.folder / "agree").chmod(0o755)
    agreeing = {"SSH_ASKPASS": str(desk.folder / "agree"), "SSH_ASKPASS_REQUIRE": "force"}
    subprocess.run(remedy, check=True, stdin=subprocess.DEVNULL, env=os.environ | agreeing)
    desk.connect()


def test_a_pinned_key_wins_and_is_written_nowhere(desk):
    named = 'known_hosts = "known hosts"'
    desk.write("{box} {other_key}\nbox {other_key}", STRICT, named, 'host_key = "{box_key} it\'s"')
    desk.connect()
    desk.write("{box} {box_key}\nbox {box_key}", "", named, 'host_key = "{other_key}"')
    assert f"hosts.box.host_key in {desk.lab}" in desk.refusal()


@pytest.mark.parametrize("name", ["box", "{box}"])
def test_a_file_that_the_lab_names_knows_a_host_by_either_name(desk, name):
    settings = f"{STRICT}\nUserKnownHostsFile /dev/null", 'known_hosts = "known hosts"'
    desk.write(name + " {other_key}", *settings)
    assert f"{desk.known}:1" in desk.refusal()
    desk.write(name + " {box_key}", *settings)
    desk.connect()


@pytest.mark.parametrize(
    "settings",
    [
        {"ssh": 'jump = "gate"'},
        {"ssh": 'jump = "root@gate,gate"'},
        {"config": "Host box\nProxyJump gate"},
    ],
)
def test_a_jump_host_is_held_to_the_same_rules(desk, settings):
    logins = desk.logins("gate")
    desk.write("{gate} {other_key}", **settings)
    assert f"gate has changed. If it was really set up anew, delete its line in {desk.known}:1" in (
        desk.refusal()
    )
    assert desk.logins("gate") == logins
    desk.write("{gate} {gate_key}", **settings)
    desk.connect()
    assert desk.logins("gate") > logins
    assert desk.first_uses == [f"box {desk.words['box_key']}"]


def test_jump_hosts_in_a_circle_are_refused(desk):
    desk.write(config="Host box\nProxyJump gate\nHost gate\nProxyJump box")
    with pytest.raises(TlslabError, match="circle"):
        desk.connect()


@pytest.mark.parametrize("words", [["run", "--dry-run", "--lab"], ["lab", "check"]])
def test_commands_that_change_nothing_do_not_log_in_past_a_changed_key(desk, words):
    desk.write("{box} {other_key}", STRICT)
    logins = desk.logins()
    done = tlslab(*words, desk.lab)
    assert (done.returncode, desk.logins(), desk.first_uses) == (1, logins, [])
    assert "has changed" in " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize(("key", "status"), [("{box_key}", 0), ("{other_key}", 255)])
def test_the_options_that_ansible_gets_check_the_same_keys(desk, key, status):
    desk.write("{box} " + key, ssh='jump = "gate"')
    given = re.search("ansible_ssh_args: !unsafe (.*)", inventory(load_lab(desk.lab)))[1]
    words = ["ssh", *shlex.split(json.loads(given)), "box", "true"]
    assert subprocess.run(words, stdin=subprocess.DEVNULL).returncode == status
