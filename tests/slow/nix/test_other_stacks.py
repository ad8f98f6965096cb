"""The heavy parts, and a second build of everything that is ours."""

import pytest
from enter import add_nvcc
from nix_machine import BRIEFLY, RECIPES, assert_measured

QAT_MODULES = [module for name in RECIPES if "qat" in name for module in RECIPES[name]["modules"]]
FATBIN_MAGIC = (0xBA55ED50).to_bytes(4, "little")


@pytest.fixture(scope="session", autouse=True)
def nvcc(machine):
    add_nvcc()


@pytest.fixture(scope="session")
def full_stack(machine):
    return machine.build("stack-full", "image-full")[0]


@pytest.mark.parametrize(
    "choice", ["--server=rustls --engine=aws-lc", "--engine=keyless", "--engine=gpu-emulated"]
)
def test_the_full_stack_serves_handshakes_with_each_further_part(machine, full_stack, choice):
    out = f"{machine.work}/{choice.rpartition('=')[2]}"
    machine.app("ecdsa-p256", *choice.split(), *BRIEFLY, "--stack", full_stack, "--out", out)
    assert_measured(machine.outside(out))


def test_the_full_stack_measures_a_primitive(machine, full_stack):
    out = f"{machine.work}/speed"
    briefly = ["--cores", "1", "--duration", "200ms", "--repeats", "2", "--stack", full_stack]
    machine.app("default", "speed", "X25519", "--engine", "openssl,ring", *briefly, "--out", out)
    assert {cell["status"] for cell in machine.read_json(f"{out}/summary.json")["cells"]} == {"ok"}


def test_the_gpus_stack_holds_a_fat_binary_and_nothing_else_of_cuda(machine):
    built = machine.build("stack-gpu", "image-gpu")[0]
    kernels = machine.read_json(f"{built}/stack.json")["modules"]["gpu-kernels"]["path"]
    assert machine.outside(kernels).read_bytes().startswith(FATBIN_MAGIC)
    assert "cuda" not in machine.run("nix-store", "--query", "--requisites", built)


@pytest.mark.parametrize("library", ["aws-lc", "openssl-4.1"])
def test_an_app_builds_a_further_library_and_serves_handshakes_on_it(machine, library):
    out = f"{machine.work}/on-{library}"
    machine.app("mlkem768-mldsa65", "--library", library, *BRIEFLY, "--out", out)
    assert {cell["library"] for cell in assert_measured(machine.outside(out))} == {library}


def test_an_app_builds_the_link_and_counts_round_trips_across_it(machine):
    out = f"{machine.work}/link"
    machine.app("rsa2k", "--rtt", "200ms", "--repeats", "1", "--out", out)
    assert [cell["round_trips"] for cell in assert_measured(machine.outside(out))] == [2]


@pytest.fixture(scope="session")
def stack(machine):
    return machine.build("stack-qat", "image-qat")[0]


@pytest.mark.parametrize("module", QAT_MODULES)
def test_a_qat_module_finds_its_libraries_in_the_store(machine, stack, module):
    path = machine.read_json(f"{stack}/stack.json")["modules"][module]["path"]
    preloaded = ["env", f"LD_PRELOAD={path}", "LD_BIND_NOW=1", "cat", "/proc/self/maps"]
    assert path in machine.app("default", "exec", "--stack", stack, "--", *preloaded)


def test_intels_post_quantum_software_serves_handshakes(machine, stack):
    out = f"{machine.work}/ipp-crypto"
    words = ["--engine", "ipp-crypto", *BRIEFLY, "--stack", stack, "--out", out]
    machine.app("mlkem768-mldsa65", *words)
    assert_measured(machine.outside(out))


def test_the_multi_buffer_provider_serves_handshakes(machine, stack):
    out = f"{machine.work}/qat-sw"
    machine.app("rsa2k", "--engine", "openssl,qat-sw", *BRIEFLY, "--out", out)
    cell = next(
        c for c in machine.read_json(f"{out}/summary.json")["cells"] if "qat" in c["engine"]
    )
    if cell["status"] == "unavailable":
        pytest.skip(f"missing hardware: {cell['reason']}")
    assert_measured(machine.outside(out))
    assert "qat-sw" in {entry["engine"] for entry in cell["performed_by"]}


@pytest.mark.parametrize("package", [*sorted(RECIPES), "crypto-mb", "qatlib", "stack-qat"])
def test_a_second_build_gives_the_same_bits(machine, package):
    assert machine.build(package) == machine.build(package, flags=["--rebuild"])
