"""engines/gpu/check from its real bundle, outside any stack, as on a host that has nothing."""

import json
import os
import resource
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from product import CHECKOUT

from tlslab.model.progress import Progress
from tlslab.stack import ensure_stack

GPU = CHECKOUT / "engines/gpu"
ALGORITHMS = {
    "rsa2k": {"X25519", "RSA-2048"},
    "x25519mlkem768-rsa2k": {"X25519", "ML-KEM-768", "RSA-2048"},
    "mlkem768-mldsa65": {"ML-KEM-768", "ML-DSA-65"},
    "mlkem768-fndsa512": {"ML-KEM-768"},
}
# Stand-ins for the two programs that need a device, or take minutes.
NVCC = """#!/bin/sh
[ "$1" = --version ] && exit
[ "$1" = kernels.cu ] && cp kernels.cu "$0.input" && exec touch kernels.ptx
cp "$FATBIN" kernels.fatbin
cat >&2 <<END
ptxas info    : Compiling entry function 'mldsa65_sign' for 'sm_90'
ptxas info    : Function properties for mldsa65_sign
    0 bytes stack frame, $SPILLS bytes spill stores, 0 bytes spill loads
ptxas info    : Used 128 registers
END
"""
SANITIZER = """#!/bin/sh
case $2 in
memcheck) shift 4 && "$@" --only mlkem_encapsulation && echo "========= ERROR SUMMARY: 0 errors" ;;
racecheck) echo "========= Error: Race reported" && exit 1 ;;
*) echo "========= ERROR SUMMARY: 0 errors" ;;
esac
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    file = tmp_path_factory.mktemp("bundle") / "gpu-check.tar.gz"
    command = [GPU / "check", "bundle", "--engine", "openssl", "--runtime", "local", "--out", file]
    subprocess.run(command, env=os.environ | {"PYTHON": sys.executable}, check=True)
    return file


@pytest.fixture(scope="module")
def unpacked(bundle):
    subprocess.run(["tar", "-xzf", bundle], cwd=bundle.parent, check=True)
    return bundle.parent / "gpu-check"


@pytest.fixture
def editable(unpacked, tmp_path):
    copy = shutil.copytree(unpacked, tmp_path / "copy", ignore=shutil.ignore_patterns("root"))
    (copy / "root").symlink_to(unpacked / "root")
    return copy


@pytest.fixture(scope="module")
def double(runtime):
    """The environment in which the driver is its test double."""
    stack = ensure_stack(
        ["liboqs", "gpu-provider", "gpu-kernels", "cuda-double"], runtime, Progress()
    )
    return {
        "LD_LIBRARY_PATH": str((stack.root / stack.module("cuda-double").lstrip("/")).parent),
        "CUDA_DOUBLE_LENIENT": "1",
        "FATBIN": str(stack.root / stack.module("gpu-kernels").lstrip("/")),
    }


def check(folder, out, *words, environment=None, before=None):
    done = subprocess.run(
        [folder / "check", *words, "--out", out],
        env={"PATH": os.defpath, **(environment or {})},
        capture_output=True,
        text=True,
        timeout=900,
        preexec_fn=before,
    )
    assert "Traceback" not in done.stderr, done.stderr
    stored = out / "results.json"
    return done, json.loads(stored.read_text()) if stored.exists() else None


def keep_scenario(folder, name):
    plan = json.loads((folder / "plan.json").read_text())
    (folder / "plan.json").write_text(
        json.dumps(plan | {"scenarios": {name: plan["scenarios"][name]}})
    )


def stand_in(folder, name, script):
    (folder / name).write_text(script)
    (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.defpath}"}


def test_the_bundle_is_under_64_mib(bundle):
    assert bundle.stat().st_size < 64 << 20


def test_an_emulated_pass_proves_every_step_and_gives_no_figure(unpacked, tmp_path):
    done, results = check(unpacked, tmp_path, "--emulated", "--quick")
    assert done.returncode == 0, done.stderr
    steps = results["steps"]
    assert {name for name, step in steps.items() if step["status"] != "passed"} == {
        "build",
        "sanitizer",
    }
    assert sum(row["operations"] for row in steps["correctness"]["rows"]) > 50
    assert {"rsa2048_private", "mldsa65_sign"} <= {
        row["kernel"] for row in steps["kernels"]["rows"]
    }
    assert {row["algorithm"] for row in steps["speed"]["rows"] if row.get("share")} == ALGORITHMS[
        "x25519mlkem768-rsa2k"
    ] | {"ML-DSA-65"}
    rows = steps["scenarios"]["rows"]
    assert {row["scenario"]: set(row["shares"]) for row in rows} == ALGORITHMS
    for row in rows:
        assert row["rivals"] and not row["left_out"]
        assert (
            row["open_loop"]["counters"]["operations.emulated"]
            >= row["open_loop"]["handshakes"]
            > 0
        )

    assert "**Emulated.**" in done.stdout == (tmp_path / "results.md").read_text()
    assert {(row["figure"], row["verdict"]) for row in results["targets"]} == {
        (None, "not judged: emulated")
    }
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert not any(
            word in file.read_text() for word in ("_per_s", "kernel_us", "+F", "PRIVATE KEY")
        ), file


def test_work_that_fell_to_the_cpu_fails_the_check(editable, tmp_path):
    plan = json.loads((editable / "plan.json").read_text())
    del plan["scenarios"]["mlkem768-mldsa65"], plan["scenarios"]["mlkem768-fndsa512"]
    plan["engines"]["gpu-emulated"]["module"]["settings"]["algorithms"] = "X25519"
    (editable / "plan.json").write_text(json.dumps(plan))
    done, results = check(
        editable, tmp_path / "out", "--emulated", "--quick", "--only", "scenarios"
    )
    assert done.returncode == 1
    assert "did 0 of 16 operations of RSA-2048" in results["steps"]["scenarios"]["reason"]


def test_what_a_real_device_gives_is_kept_and_compared(editable, double, tmp_path):
    """The double under another name. Its figures are made up, and only their relations matter."""
    driver = Path(double["LD_LIBRARY_PATH"], "libcuda.so.1").read_bytes()
    (tmp_path / "libcuda.so.1").write_bytes(driver.replace(b"a test double", b"a made-up GPU"))
    keep_scenario(editable, "mlkem768-mldsa65")
    flags = ["--quick", "--only", "scenarios", "--option", "timeout_ms=60000"]
    flags += ["--option", "pool_size=0"]
    environment = double | {"LD_LIBRARY_PATH": str(tmp_path)}
    # So few descriptors also keep the load within what the double can serve.
    few = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (600, 600))
    done, results = check(editable, tmp_path / "out", *flags, environment=environment, before=few)
    assert done.returncode == 0, done.stderr
    (row,) = results["steps"]["scenarios"]["rows"]
    rates = {trial["engine"]: trial["handshakes_per_s"] for trial in row["trials"]}
    peak = rates.pop("gpu")
    assert set(rates) == {"openssl", "liboqs"}
    assert row["ratio"] == peak / max(rates.values()) == peak / rates[row["rival"]]
    assert row["open_loop"]["counters"]["operations.cuda"] > 0
    assert row["open_loop"]["offered_per_s"] == max(20, 0.7 * peak)
    assert {row["verdict"] for row in results["targets"]} == {"not judged: the device is no H100"}


@pytest.mark.parametrize(("spills", "status"), [(0, "passed"), (8, "failed")])
def test_an_edited_kernel_is_rebuilt_with_the_hosts_nvcc_and_used(
    editable, double, tmp_path, spills, status
):
    with (editable / "kernels/lattice/mldsa_sign.cu").open("a") as source:
        source.write("\n")
    environment = double | stand_in(tmp_path, "nvcc", NVCC) | {"SPILLS": str(spills)}
    _, results = check(editable, tmp_path / "out", "--only", "kernels", environment=environment)
    assert results["edited"] == ["lattice/mldsa_sign.cu"]
    assert results["emulated"] and "_per_s" not in json.dumps(results), "the double is no GPU"
    assert "lattice/mldsa_sign.cu" in (tmp_path / "nvcc.input").read_text()
    assert [step["status"] for step in results["steps"].values()] == [status, "passed"]


def test_an_edit_that_nvcc_alone_cannot_apply_asks_for_a_new_bundle(editable, double, tmp_path):
    with (editable / "kernels/lattice/abi.h").open("a") as source:
        source.write("\n")
    done, results = check(editable, tmp_path / "out", environment=double)
    assert done.returncode == 1 and list(results["steps"]) == ["build"]
    assert "lattice/abi.h differs" in done.stderr and "check bundle" in done.stderr


def test_a_sanitizer_passes_only_if_it_watched_the_tests_and_found_nothing(
    unpacked, double, tmp_path
):
    environment = double | stand_in(tmp_path, "compute-sanitizer", SANITIZER)
    done, results = check(
        unpacked, tmp_path / "out", "--only", "sanitizer", environment=environment
    )
    rows = {row["tool"]: row for row in results["steps"]["sanitizer"]["rows"]}
    assert done.returncode == 1
    assert rows["memcheck"]["summary"] == "ERROR SUMMARY: 0 errors"
    assert "Race reported" in rows["racecheck"]["failure"]
    assert "did not watch" in rows["synccheck"]["failure"]


def test_a_checkout_unpacks_the_bundle_and_leaves_nothing_behind(bundle, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    flags = ["--bundle", bundle, "--emulated", "--only", "build"]
    done, results = check(GPU, tmp_path / "out", *flags, environment={"TMPDIR": str(scratch)})
    assert done.returncode == 0 and results["edited"] == []
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "--emulated"),
        (["--only", "sped"], "there is no step 'sped'"),
        (["--option", "batch=1"], "batch_size"),
        (["--option", "batch_size=1\nbackend=threads"], "NAME=VALUE"),
        (["--bundle", "/etc/passwd"], "no whole bundle"),
        (["--bundle", "absent"], "no bundle at absent"),
    ],
)
def test_what_cannot_run_is_refused_with_a_remedy(unpacked, tmp_path, words, message):
    done, results = check(unpacked, tmp_path, *words, environment={"CUDA_VISIBLE_DEVICES": ""})
    assert (done.returncode, results) == (2, None)
    assert message in done.stderr
