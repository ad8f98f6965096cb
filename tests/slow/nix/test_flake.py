"""The flake under real Nix, with the stand-in for nixpkgs."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib

import pytest
from enter import CHECKOUT
from nix_machine import BRIEFLY, RECIPES, STAND_IN, assert_measured

from tlslab.stack.nix_log import first_error
from tlslab.stack.packages import debs
from tlslab.stack.packages.lock import Lock

SCENARIOS = sorted(file.stem for file in CHECKOUT.glob("scenarios/*.toml"))
STUDIES = sorted(file.stem for file in CHECKOUT.glob("scenarios/studies/*.toml"))
WITH_PKGS = 'with import /home/ci/nixpkgs { system = "x86_64-linux"; }; '


@pytest.mark.quick
def test_the_lock_pins_nixpkgs_as_the_one_input(machine):
    listed = machine.run("nix", "flake", "metadata", "--json", "--no-update-lock-file")
    nodes = json.loads(listed)["locks"]["nodes"]
    assert set(nodes) == {"root", "nixpkgs"}
    assert {"rev", "narHash"} <= set(nodes["nixpkgs"]["locked"])


@pytest.mark.quick
def test_every_output_evaluates_on_every_system(machine):
    machine.nix("flake", "check", "--no-build", "--all-systems")
    apps = machine.nix("eval", "--json", ".#apps.x86_64-linux", "--apply", "builtins.attrNames")
    assert json.loads(apps) == sorted(["default", *SCENARIOS, *STUDIES])


@pytest.mark.quick
def test_each_part_is_in_a_stack_and_only_the_gpus_needs_anything_unfree(machine):
    stacks = [f".#stack{kind}" for kind in ("", "-full", "-libraries", "-qat", "-gpu")]
    shown = [json.loads(machine.nix("derivation", "show", "--recursive", it)) for it in stacks]
    names = [{derivation["name"] for derivation in closure.values()} for closure in shown]
    assert ["cuda_nvcc" in each for each in names] == [False, False, False, False, True]
    built = set().union(*names)
    assert [p for p in RECIPES if not any(n.startswith(f"{p}-") for n in built)] == []


@pytest.mark.quick
def test_the_flake_has_every_part_that_an_engine_a_server_or_a_generator_names(machine):
    kinds = [f"{kind}.toml" for kind in ("engine", "server", "generator")]
    files = [file for kind in kinds for file in CHECKOUT.glob(f"*/*/{kind}")]
    parts = {part for file in files for part in tomllib.loads(file.read_text()).get("parts", ())}
    assert {"k6", "liboqs", "oqs"} <= parts
    names = " ".join(map(json.dumps, sorted(parts)))
    machine.run("nix-instantiate", "--expr", f"{scope_with('pkgs')}.buildStack [ {names} ]")


@pytest.mark.quick
def test_a_nixpkgs_from_before_openssl_3_5_is_refused_with_a_remedy(machine):
    older = scope_with('removeAttrs pkgs [ "openssl_3_5" ]')
    done = machine.attempt("nix-instantiate", "--expr", f"{older}.buildStack [ ]")
    assert first_error([done.stderr]).startswith("This nixpkgs has no openssl_3_5")


@pytest.mark.quick
def test_the_orchestrators_source_holds_all_that_its_wheel_ships(machine):
    words = ["nix-instantiate", "--eval", "--read-write-mode", "--json", "--expr"]
    source = json.loads(machine.run(*words, f'"${{{scope_with("pkgs")}.tlslab-python.src}}"'))
    wheel = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    folders = [*wheel["targets"]["wheel"]["packages"], *wheel["targets"]["wheel"]["force-include"]]
    shipped = subprocess.check_output(["git", "ls-files", *folders], cwd=CHECKOUT, text=True)
    lacking = [
        name for name in shipped.splitlines() if not machine.outside(f"{source}/{name}").exists()
    ]
    assert shipped and [name for name in lacking if not name.endswith(".nix")] == []


@pytest.mark.quick
def test_the_overlay_gives_the_flakes_own_packages(machine):
    apply = """overlay:
        with import /home/ci/nixpkgs { system = "x86_64-linux"; overlays = [ overlay ]; };
        [ tlslab.outPath tlsload.outPath ]"""
    overlaid = machine.nix("eval", "--json", "--impure", ".#overlays.default", "--apply", apply)
    own = [machine.nix("eval", "--raw", f".#{name}") for name in ("tlslab", "tlsload")]
    assert json.loads(overlaid) == own


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        ("openssl", "undefined variable 'openssl'"),
        ("cudaPackages_13_0.cuda_nvcc", "has an unfree license"),
        ("python3.pkgs.pandas", "attribute 'pandas' missing"),
        ("nginx.override { openssl = openssl_3_5; ssl = 1; }", "unexpected argument 'ssl'"),
        ('runCommand "x" { buildInput = [ ]; } ""', "unexpected argument 'buildInput'"),
        (
            'stdenv.mkDerivation { pname = "x"; version = "1"; strictDeps = true; dontBuld = 1; }',
            "unexpected argument 'dontBuld'",
        ),
    ],
)
def test_the_stand_in_rejects_what_it_does_not_know(machine, expression, complaint):
    done = machine.attempt("nix-instantiate", "--eval", "--expr", WITH_PKGS + expression)
    assert done.returncode != 0
    assert complaint in done.stderr


def test_a_build_sees_only_what_it_declares(machine):
    probe = """stdenv.mkDerivation {
        pname = "probe"; version = "1"; strictDeps = true; dontUnpack = true;
        installPhase = ''
          { echo '#include <stdio.h>' | cc -E - >/dev/null && echo compiler
            echo '#include <openssl/ssl.h>' | cc -E - >/dev/null && echo openssl
            ls -d /usr/bin/env /sys $HOME; command -v cargo cmake python3
            grep : /proc/net/dev | cut -d : -f 1
          } >$out || true
        '';
    }"""
    built = machine.run("nix-build", "--no-out-link", "--expr", WITH_PKGS + probe).strip()
    seen = set(machine.outside(built).read_text().split())
    # Some kernels put their idle tunnel devices in every network namespace.
    assert {word for word in seen if not word.endswith("0") or word == "eth0"} == {"compiler", "lo"}


def test_python_sees_only_the_modules_that_it_declares(machine):
    python = WITH_PKGS + "python3.withPackages (packages: [ packages.jinja2 ])"
    built = machine.run("nix-build", "--no-out-link", "--expr", python).strip()
    done = machine.attempt(f"{built}/bin/python", "-c", "import jinja2, scipy")
    assert "scipy is not declared" in done.stderr


@pytest.fixture(scope="session")
def stack(machine):
    """Both Rust parts build side by side here."""
    return machine.read_json(f"{machine.build('stack')[0]}/stack.json")


def test_the_stack_lists_each_file_with_its_hash(machine, stack):
    assert {"haproxy", "k6", "nginx", "openssl", "tlsload", "wrk", "wrk2"} <= set(stack["programs"])
    assert {"libcrypto", "liboqs", "libssl", "oqsprovider", "trace"} <= set(stack["modules"])
    for artifact in [*stack["programs"].values(), *stack["modules"].values()]:
        content = machine.outside(artifact["path"]).read_bytes()
        assert hashlib.sha256(content).hexdigest() == artifact["sha256"]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_nix_run_measures_a_scenario_with_only_the_parts_that_it_needs(machine, stack, scenario):
    out = f"{machine.work}/{scenario}"
    machine.app(scenario, *BRIEFLY, "--out", out)
    assert {cell["scenario"] for cell in assert_measured(machine.outside(out))} == {scenario}
    (measured,) = machine.read_json(f"{out}/run.json")["stacks"].values()
    assert measured["source"] == "nix"
    assert measured["parts"] == ["liboqs"] * ("fndsa" in scenario) + ["tlsload", "trace"]
    assert measured["programs"].items() <= stack["programs"].items()
    roots = machine.run("nix-store", "--query", "--roots", measured["programs"]["tlsload"]["path"])
    assert f"{machine.work}/cache/tlslab/stacks/{measured['digest']}/" in roots


def test_the_hosted_nightly_measures_tonight_beside_the_stack_that_it_accepted(machine, stack):
    words = ["gate", "rsa2k", *BRIEFLY, "--runtime", "local", "--threshold", "90%"]
    words += ["--site", f"{machine.work}/site", "--baselines", f"{machine.work}/baselines"]
    machine.app("default", *words, "--out", f"{machine.work}/first")
    # Tonight's stack is another, and the accepted one has to come from its file.
    machine.app("default", "stack", "prune", "--all")
    other = stack_of(machine, machine.build("tlslab")[0], "wrk")
    machine.app("default", *words, "--stack", other, "--out", f"{machine.work}/second")
    cells = assert_measured(machine.outside(f"{machine.work}/second"))
    assert len({cell["stack"] for cell in cells}) == 2


def test_the_lab_commands_bring_their_tools(machine):
    (tlslab,) = machine.build("tlslab")
    bare = ["env", f"--chdir={machine.work}", "PATH=/nowhere", f"{tlslab}/bin/tlslab", "lab"]
    done = machine.attempt(*bare, "up", "--var", "ssh_cidr=203.0.113.7/32")
    assert "The stand-in has no opentofu" in done.stderr
    path = machine.outside(f"{tlslab}/bin/tlslab").read_text().partition("$PATH:}")[2].split()[0]
    offered = {
        file.name for folder in path.split(":") for file in machine.outside(folder).iterdir()
    }
    assert {"ansible-playbook", "sh", "ssh", "ssh-keygen"} <= offered


def test_haproxy_has_jemalloc_only_because_the_flake_links_it_in(machine):
    plain = "(haproxy.override { openssl = openssl_3_5; }).overrideAttrs (old: old)"
    built = machine.run("nix-build", "--no-out-link", "--expr", WITH_PKGS + plain).strip()
    told = [
        machine.attempt("env", "MALLOC_CONF=stats_print:true", f"{package}/bin/haproxy", "-v")
        for package in (built, machine.build("haproxy")[0])
    ]
    assert [(done.returncode, "jemalloc" in done.stderr) for done in told] == [
        (0, False),
        (0, True),
    ]


def test_a_file_that_has_left_the_mirrors_comes_from_the_one_that_is_named(machine):
    """The stand-in's own mirror is replaced by an empty one, as after a point release."""
    pin, work = Lock.shipped().packages["grep"], machine.outside(machine.work)
    (work / "snapshot" / pin.path).parent.mkdir(parents=True)
    shutil.copy(debs.download_of(pin), work / "snapshot" / pin.path)
    shutil.copytree(CHECKOUT / "ci/nix/nixpkgs", work / "moved")
    (work / "moved/debian-mirror").write_text("file:///nowhere")
    scope = scope_with("pkgs").replace("/home/ci/nixpkgs", f"{machine.work}/moved")
    file = f'({scope}.debian.package "grep").file'
    (work / "stacks.nix").write_text(f"{{ parts }}: {file}")
    path = json.loads(
        machine.run("nix-instantiate", "--eval", "--strict", "--json", "--expr", file)
    )
    machine.run("nix-store", "--delete", "--ignore-liveness", path)
    build = ["env", "PYTHONPATH=src", f"TLSLAB_FLAKE={machine.work}/stacks.nix"]
    build += ["python3", "-m", "tlslab", "build"]
    assert f"could not download grep {pin.version}" in machine.attempt(*build).stderr
    said = machine.attempt(*build, "--mirror", f"{machine.work}/snapshot").stderr
    assert "could not download" not in said
    assert hashlib.sha256(machine.outside(path).read_bytes()).hexdigest() == pin.sha256


def test_a_study_is_an_app_too(machine):
    assert "mlkem768-mldsa65" in machine.app("quick", "--dry-run")


def test_a_stack_built_at_run_time_records_the_revision_of_the_apps_nixpkgs(machine):
    revision = "0123456789" * 4
    (tlslab,) = machine.build("tlslab", nixpkgs=f"{STAND_IN}?rev={revision}")
    built = stack_of(machine, tlslab, "wrk")
    assert machine.read_json(f"{built}/stack.json")["nixpkgs_revision"] == revision


def test_an_app_can_plan_the_unfree_kernels_from_its_own_nixpkgs(machine):
    plan = ["nix-instantiate", stacks_of(machine, machine.build("tlslab")[0])]
    derivation = machine.run(*plan, "--argstr", "parts", '["gpu-kernels"]').strip()
    assert "cuda_nvcc" in machine.run("nix-store", "--query", "--requisites", derivation)


def test_the_flakes_checks_pass_and_its_shell_builds(machine, stack):
    machine.nix("flake", "check", "--keep-going", "--print-build-logs")
    (run,) = machine.build("checks.x86_64-linux.handshakes")
    assert len(assert_measured(machine.outside(run))) == 4
    machine.build("devShells.x86_64-linux.default")


def test_the_image_holds_the_stack_without_k6(machine, stack):
    with tarfile.open(machine.outside(machine.build("image")[0])) as image:
        layers = json.load(image.extractfile("./manifest.json"))[0]["Layers"]
        held = set()
        for name in sorted(layers):
            with tarfile.open(fileobj=image.extractfile(f"./{name}")) as layer:
                held |= {f"/{path}" for path in layer.getnames()}
    assert [name for name, entry in stack["programs"].items() if entry["path"] not in held] == [
        "k6"
    ]


def test_docker_runs_the_image_on_a_host_with_no_nix(machine, stack, tmp_path):
    built = stack_of(machine, machine.build("tlslab")[0], "liboqs", "image")
    machine.run("cp", "-rL", "--no-preserve=mode", built, f"{machine.work}/with-image")
    shutil.copytree(machine.outside(f"{machine.work}/with-image"), tmp_path / "stack")
    try:
        measure_on_the_host(tmp_path, tmp_path / "stack", "docker")
    finally:
        with tarfile.open(tmp_path / "stack/image.tar.gz") as image:
            tags = json.load(image.extractfile("./manifest.json"))[0]["RepoTags"]
        digest = json.loads((tmp_path / "stack/stack.json").read_text())["digest"]
        subprocess.run(["docker", "rmi", *tags, f"tlslab:{digest[:16]}"], capture_output=True)


def test_an_exported_stack_runs_on_a_host_with_no_nix(machine, stack, tmp_path):
    built = stack_of(machine, machine.build("tlslab")[0], "liboqs")
    machine.app("default", "stack", "export", built, f"{machine.work}/stack.tar.gz")
    on_the_host(tmp_path, "stack", "import", machine.outside(f"{machine.work}/stack.tar.gz"))
    measure_on_the_host(tmp_path, machine.read_json(f"{built}/stack.json")["digest"], "local")


def test_a_part_that_the_flake_lacks_ends_in_one_message(machine):
    (tlslab,) = machine.build("tlslab")
    engine = machine.outside(f"{machine.work}/homemade")
    engine.mkdir()
    (engine / "engine.toml").write_text('takes_over = ["X25519"]\nparts = ["homemade"]\n')
    done = machine.attempt(f"{tlslab}/bin/tlslab", "build", f"{machine.work}/homemade")
    assert done.returncode != 0
    assert "no part named 'homemade'" in " ".join(done.stderr.split())
    assert "Traceback" not in done.stderr


def scope_with(packages):
    return f"""(let pkgs = import /home/ci/nixpkgs {{ system = "x86_64-linux"; }}; in
        import /src/nix/scope.nix {{ pkgs = {packages}; nixpkgs = /home/ci/nixpkgs; }})"""


def stacks_of(machine, tlslab):
    """The file from which that tlslab has Nix build its stacks."""
    script = machine.outside(f"{tlslab}/bin/tlslab").read_text()
    return script.partition("TLSLAB_FLAKE=")[2].split()[0]


def stack_of(machine, tlslab, *parts):
    flags = ["--no-out-link", "--argstr", "parts", json.dumps(parts)]
    return machine.run("nix-build", stacks_of(machine, tlslab), *flags).strip()


def measure_on_the_host(folder, stack, runtime):
    """nginx, which is also the built-in back end, needs a user database in the root."""
    flags = ["--stack", stack, "--runtime", runtime, "--out", folder / "run"]
    flags += ["--server", "haproxy,nginx", "--backend", "built-in", "--set", "turns=false"]
    on_the_host(folder, "run", "mlkem768-fndsa512", *BRIEFLY, *flags)
    assert len(assert_measured(folder / "run")) == 2


def on_the_host(folder, *arguments):
    environment = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache")}
    command = [sys.executable, "-m", "tlslab", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
