import json
import shlex
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

from tlslab.cli.app import app
from tlslab.model.errors import InputError, TlslabError
from tlslab.model.lab import load_lab

RANGE = "--var=ssh_cidr=203.0.113.7/32"
LAB = '[hosts.server]\nrole = "server"\nssh = "{}"\naddress = "10.77.1.10"\n'


@pytest.fixture(autouse=True)
def terraform(tmp_path, monkeypatch):
    """A stand-in that notes each verb, and whose state is a file. ci/infra runs the real one."""
    script = tmp_path / "terraform"
    script.write_text(
        f'#!/bin/sh\necho "$2" >>"{tmp_path}/verbs"\n'
        f'[ "$2" != state ] || cat "{tmp_path}/state.json"\n'
        '[ "$2" != apply ] || touch "${1#-chdir=}/../terraform.tfstate"\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("TLSLAB_TERRAFORM", str(script))
    monkeypatch.setenv("TF_VAR_ssh_public_key", "ssh-ed25519 AAAA")
    monkeypatch.chdir(tmp_path)
    rent(tmp_path, "192.0.2.1")


def rent(folder, address, things=("aws_vpc.lab",)):
    resources = [
        {"mode": "managed", "type": kind, "name": name, "instances": [{"attributes": {"id": "1"}}]}
        for kind, name in (thing.split(".") for thing in things)
    ]
    state = {"resources": resources, "outputs": {"lab_file": {"value": LAB.format(address)}}}
    (folder / "state.json").write_text(json.dumps(state))


def lab(*words):
    return CliRunner().invoke(app, ["lab", *words], catch_exceptions=False)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["up"], "--var ssh_cidr="),
        (["up", "--var", "ssh_cidr"], "must be NAME=VALUE"),
        (["up", RANGE, "--var", "load_cuont=2"], "Did you mean 'load_count'"),
        (["up", RANGE, "--out", "mine.toml"], "is not this lab's file"),
        (["up", RANGE, "--out", "nowhere/lab.toml"], "no folder"),
        (["prepare", "mine.toml", "--var", "govenor=x"], "Did you mean 'governor'"),
        (["check", "mine.toml", "--var", "irq_cpus={{ 1 }}"], "must be local, keep or"),
        (["prepare", "mine.toml", "--wait", "soon"], "no duration"),
    ],
)
def test_bad_input_is_refused_before_any_program_runs(tmp_path, words, message):
    (tmp_path / "mine.toml").write_text(LAB.format("127.0.0.1"))
    with pytest.raises(InputError, match=message):
        lab(*words)
    assert not (tmp_path / "verbs").exists()


def test_with_nobody_to_ask_the_plan_is_not_applied(tmp_path):
    with pytest.raises(InputError, match="Add --yes"):
        lab("up", RANGE)
    assert (tmp_path / "verbs").read_text().split() == ["init", "state", "plan"]


def test_a_host_key_is_kept_until_its_host_is_replaced(tmp_path):
    known_hosts = tmp_path / "lab.known_hosts"
    lab("up", "--yes", RANGE)
    known_hosts.write_text("server ssh-ed25519 AAAA\n")
    lab("up", "--yes", RANGE)
    assert known_hosts.read_text() == "server ssh-ed25519 AAAA\n"
    rent(tmp_path, "192.0.2.2")
    lab("up", "--yes", RANGE)
    assert not known_hosts.exists()
    assert load_lab(tmp_path / "lab.toml").hosts["server"].ssh == "192.0.2.2"


def test_down_deletes_its_own_lab_file_and_no_other(tmp_path):
    lab("up", "--yes", RANGE)
    with pytest.raises(TlslabError, match="run `tlslab lab down --dir") as refused:
        lab("down", "--yes", "--dir", "another")
    (tmp_path / "mine.toml").write_text(LAB.format("127.0.0.1"))
    lab("down", "--yes", "--out", "mine.toml")
    assert (tmp_path / "lab.toml").exists() and (tmp_path / "mine.toml").exists()
    remedy = shlex.split(str(refused.value).split("`")[1])
    assert lab(*remedy[2:], "--yes").stdout == "Removed 1 resources.\n"
    assert not (tmp_path / "lab.toml").exists()
    rent(tmp_path, "", things=())
    assert lab("down", "--yes").stdout == "No lab is on record in .tlslab-lab.\n"


@pytest.mark.parametrize("words", [["down"], ["up", RANGE]])
@pytest.mark.parametrize("lost", ["folder", "content"])
def test_the_last_record_of_hosts_that_may_be_billed_is_kept(tmp_path, words, lost):
    lab("up", "--yes", RANGE)
    (tmp_path / "lab.known_hosts").write_text("server ssh-ed25519 AAAA\n")
    before = {file: file.read_text() for file in tmp_path.glob("lab.*")}
    rent(tmp_path, "192.0.2.2", things=())
    if lost == "folder":
        shutil.rmtree(tmp_path / ".tlslab-lab")
    with pytest.raises(TlslabError, match=r"may still be billed.*is kept.*tlslab:lab") as refused:
        lab(*words, "--yes")
    assert not isinstance(refused.value, InputError)
    assert {file: file.read_text() for file in before} == before


def test_an_edited_lab_file_is_neither_replaced_nor_deleted(tmp_path):
    lab("up", "--yes", RANGE)
    file = tmp_path / "lab.toml"
    file.write_text(file.read_text() + "price_per_hour = 3\n")
    with pytest.raises(InputError, match="was edited"):
        lab("up", "--yes", RANGE)
    assert "lab.toml is kept" in lab("down", "--yes").stdout
    assert load_lab(file).hourly_price == 3
    rent(tmp_path, "", things=())
    assert "No lab is on record" in lab("down", "--yes").stdout


def test_a_lab_file_saved_with_other_line_ends_is_not_edited(tmp_path):
    lab("up", "--yes", RANGE)
    file = tmp_path / "lab.toml"
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    lab("down", "--yes")
    assert not file.exists()


@pytest.mark.parametrize("linked", [False, True])
def test_known_hosts_of_the_users_outlast_a_lab(tmp_path, linked):
    file = tmp_path / "lab.known_hosts"
    mine = "# mine\nmail.example ssh-ed25519 AAAA\n" + "server ssh-ed25519 AAAA\n" * linked
    if linked:
        file.symlink_to("known_hosts")
    file.write_text(mine)
    lab("up", "--yes", RANGE)
    lab("down", "--yes")
    assert (file.read_text(), file.is_symlink()) == (mine, linked)


@pytest.mark.parametrize("words", [["down"], ["up", RANGE]])
def test_the_state_of_something_else_is_never_planned_on(tmp_path, words):
    (tmp_path / "terraform.tfstate").touch()
    rent(tmp_path, "", things=["aws_vpc.lab", "aws_db_instance.orders"])
    with pytest.raises(InputError, match=r"aws_db_instance\.orders, which is no part of a lab"):
        lab(*words, "--yes", "--dir", ".")
    assert (tmp_path / "verbs").read_text().split() == ["init", "state"]


@pytest.mark.parametrize("name", ["backend.json", "module/main.tf", "id_ed25519.pub"])
def test_a_file_of_the_users_in_the_labs_folder_is_not_replaced(tmp_path, monkeypatch, name):
    monkeypatch.delenv("TF_VAR_ssh_public_key")
    file = tmp_path / "mine" / name
    file.parent.mkdir(parents=True)
    file.write_text("mine")
    with pytest.raises(InputError, match="--dir"):
        lab("up", "--yes", RANGE, "--dir", "mine")
    assert file.read_text() == "mine"


def test_git_ignores_the_key_and_the_state_in_a_folder_that_the_user_made(tmp_path, monkeypatch):
    monkeypatch.delenv("TF_VAR_ssh_public_key")
    subprocess.run(["git", "init", "-q", "mine"], check=True)
    (tmp_path / "mine/notes.txt").touch()
    lab("up", "--yes", RANGE, "--dir", "mine")
    assert (tmp_path / "mine/id_ed25519").exists()
    assert subprocess.check_output(["git", "-C", "mine", "status", "-s"]) == b"?? notes.txt\n"


def test_a_lab_that_is_up_keeps_its_backend(tmp_path):
    lab("up", "--yes", RANGE, "--backend-config=bucket=a", "--backend-config=key=k")
    with pytest.raises(InputError, match="keeps its state elsewhere"):
        lab("down", "--yes", "--backend-config=bucket=b", "--backend-config=key=k")
    rent(tmp_path, "", things=())
    for _ in range(2):
        with pytest.raises(TlslabError, match="on record in s3://a/k"):
            lab("down", "--yes")
