import base64
import http.server
import json
import shlex
import shutil
import subprocess
import sys
import textwrap
import threading

import pytest
from product import CHECKOUT
from typer.testing import CliRunner

from tlslab.cli.app import app
from tlslab.model.errors import InputError, TlslabError
from tlslab.model.lab import load_lab

RANGE = "--var=ssh_cidr=203.0.113.7/32"
LAB = '[hosts.server]\nrole = "server"\nssh = "{}"\naddress = "10.77.1.10"\n'
HOSTS = {
    "server": {"type": "c7i.metal-24xl", "variable": "server_type", "vcpus": 96},
    "load1": {"type": "c7i.8xlarge", "variable": "load_type", "vcpus": 32},
    "load2": {"type": "c7i.8xlarge", "variable": "load_type", "vcpus": 32},
    "gpu": {"type": "g6.4xlarge", "variable": "gpu_type", "vcpus": 16},
}
VCPUS = "VcpuLimitExceeded: You have requested more vCPU capacity than your current vCPU limit of"
NO_ROOM = (
    "InsufficientInstanceCapacity: We currently do not have sufficient c7i.metal-24xl capacity in "
    "the Availability Zone you requested (us-east-1a). You can currently get it by not specifying "
    "an Availability Zone in your request or choosing us-east-1c, us-east-1d."
)


@pytest.fixture(autouse=True)
def terraform(tmp_path, monkeypatch):
    """A stand-in that notes each verb, and whose state is a file. ci/infra runs the real one."""
    script = tmp_path / "terraform"
    script.write_text(
        f'#!/bin/sh\necho "$2" >>"{tmp_path}/verbs"\n'
        f'[ "$2" != state ] || cat "{tmp_path}/state.json"\n'
        '[ "$2" != apply ] || touch "${1#-chdir=}/../terraform.tfstate"\n'
        f'[ "$2" != apply ] || [ ! -e "{tmp_path}/errors" ] || ! cat "{tmp_path}/errors" >&2\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("TLSLAB_TERRAFORM", str(script))
    monkeypatch.setenv("TF_VAR_ssh_public_key", "ssh-ed25519 AAAA")
    monkeypatch.chdir(tmp_path)
    rent(tmp_path, "192.0.2.1")


def rent(folder, address, things=("aws_vpc.lab",)):
    instances = [{"attributes": {"id": "1", "region": "us-east-1"}}]
    resources = [
        {"mode": "managed", "type": kind, "name": name, "instances": instances}
        for kind, name in (thing.split(".") for thing in things)
    ]
    outputs = {"lab_file": {"value": LAB.format(address)}, "hosts": {"value": HOSTS}}
    state = {"resources": resources, "outputs": outputs}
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
        (["check", "devices.toml"], "Did you mean 'qat'"),
        (["prepare", "mine.toml", "--wait", "soon"], "no duration"),
    ],
)
def test_bad_input_is_refused_before_any_program_runs(tmp_path, words, message):
    (tmp_path / "mine.toml").write_text(LAB.format("127.0.0.1"))
    (tmp_path / "devices.toml").write_text(LAB.format("127.0.0.1") + 'devices = ["qta"]')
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


@pytest.mark.skipif(not shutil.which("git"), reason="a Nix build has no git")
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


def refuse(folder, error, *hosts):
    """As Terraform prints it on a terminal: wrapped, in colour, and behind a bar."""
    lines = []
    for host in hosts:
        said = f"Error: creating EC2 Instance: operation error EC2: RunInstances, api error {error}"
        lines += [*textwrap.wrap(said, 76), "", f'  with aws_instance.host["{host}"],']
    (folder / "errors").write_text("".join(f"\x1b[31m│\x1b[0m {line}\n" for line in lines))


@pytest.mark.parametrize(
    ("error", "hosts", "said"),
    [
        (
            f"{VCPUS} 32 allows",
            ["server", "load2"],
            r"load2, server: .*only 32 vCPUs .* us-east-1, and the lab needs 160 .*Demand Standard",
        ),
        (f"{VCPUS} 0 allows", ["gpu"], r"only 0 .*needs 16 .*G and VT.*with --var gpu_type=TYPE"),
        (NO_ROOM, ["server"], r"no c7i.metal-24xl free in us-east-1a .*_zone=us-east-1c,"),
        ("InsufficientInstanceCapacity: Insufficient capacity.", ["load1"], "group=false"),
        ("VpcLimitExceeded: The maximum number has been reached.", ["server"], "its Vpc quota"),
        ("PendingVerification: Your request is being validated.", ["server"], "verifying"),
        ("InvalidParameterCombination: Not eligible for Free Tier.", ["server"], "free plan"),
    ],
)
def test_a_refusal_by_aws_gets_its_own_remedy_and_never_run_again(tmp_path, error, hosts, said):
    rent(tmp_path, "", things=["aws_vpc.lab", "aws_instance.host"])
    refuse(tmp_path, error, *hosts)
    with pytest.raises(TlslabError, match=said) as refused:
        lab("up", "--yes", RANGE, "--dir", "my lab")
    cause, remedy = str(refused.value).splitlines()
    assert "again" not in cause + remedy and "1 host that AWS bills for" in remedy
    (tmp_path / "errors").unlink()
    assert lab(*shlex.split(remedy.split("`")[1])[2:], "--yes").stdout == "Removed 2 resources.\n"


def test_a_fault_that_may_pass_is_shown_and_answered_with_run_again(tmp_path):
    refuse(tmp_path, "RequestLimitExceeded: Request limit exceeded.", "server")
    done = CliRunner().invoke(app, ["lab", "up", "--yes", RANGE])
    assert "RequestLimitExceeded" in done.output
    assert "Run the same command again, or remove it with `tlslab lab down`" in str(done.exception)


def test_a_job_that_aws_refuses_is_told_the_subject_to_trust_and_not_its_token():
    subject = "repo:owner@123456/name@456789:environment:lab"
    claims = base64.urlsafe_b64encode(json.dumps({"sub": subject}).encode()).decode().rstrip("=")

    class Issuer(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.headers["Authorization"] == "Bearer secret" else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"value": f"header.{claims}.signature"}).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Issuer) as issuer:
        threading.Thread(target=issuer.handle_request, daemon=True).start()
        environment = {
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"http://127.0.0.1:{issuer.server_port}/",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "secret",
        }
        script = [sys.executable, CHECKOUT / "ci/oidc-subject"]
        said = subprocess.check_output(script, env=environment, text=True)
    assert said.endswith(f":sub must be {subject}\n") and "signature" not in said
