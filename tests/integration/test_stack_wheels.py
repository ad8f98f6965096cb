"""Wheels as build tools, through the real pip and a folder that stands for an index."""

import zipfile

import pytest

from tlslab.hosts.host import LocalHost
from tlslab.model.errors import InputError, TlslabError
from tlslab.model.paths import cache_root
from tlslab.model.progress import Progress
from tlslab.stack import cache
from tlslab.stack.packages import wheels
from tlslab.stack.recipe import known_parts
from tlslab.stack.workers import Workers

HOST, WORKERS = LocalHost(), Workers(Progress())


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))


def publish(folder, name, version, files, platform="manylinux_2_28_x86_64"):
    about = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-{platform}\n",
    }
    files = files | {f"{name}-{version}.dist-info/{file}": text for file, text in about.items()}
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-{platform}.whl", "w") as wheel:
        for path, text in files.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = (0o100755 if "/bin/" in path else 0o100644) << 16
            wheel.writestr(member, text)


def test_the_locked_wheels_are_fetched_by_hash_and_unpacked_into_one_tree(tmp_path):
    for version in ("1.1", "1.2", "2.0"):
        publish(tmp_path, "compiler", version, {"kit/bin/cc": version})
    publish(tmp_path, "compiler", "1.9", {"kit/bin/cc": "arm"}, "manylinux_2_28_aarch64")
    publish(tmp_path, "headers", "3", {"kit/include/a.h": ""}, "any")
    pins = wheels.resolve(["compiler==1.*", "headers"], HOST, WORKERS)
    assert (pins["compiler==1.*"].name, pins["compiler==1.*"].version) == ("compiler", "1.2")

    cache.remove(cache_root())
    publish(tmp_path, "compiler", "1.3", {"kit/bin/cc": "newer than the lock"})
    wheels.gather(pins.values(), HOST, WORKERS)
    tree = wheels.compose(cache_root() / "tree", pins.values())
    assert (tree / "kit/bin/cc").read_text() == "1.2"
    modes = [(tree / "kit" / name).stat().st_mode & 0o777 for name in ("bin/cc", "include/a.h")]
    assert modes == [0o755, 0o644]

    cache.remove(cache_root())
    publish(tmp_path, "compiler", "1.2", {"kit/bin/cc": "replaced"})
    with pytest.raises(TlslabError, match="SHA-256 is not the locked one"):
        wheels.gather([pins["compiler==1.*"]], HOST, WORKERS)
    assert not list(cache_root().glob("unpacked/*"))


def test_a_wheel_cannot_write_outside_its_folder(tmp_path):
    publish(tmp_path, "sly", "1", {"../outside": ""})
    with pytest.raises(TlslabError, match="points outside"):
        wheels.gather(wheels.resolve(["sly"], HOST, WORKERS).values(), HOST, WORKERS)


def test_an_absent_wheel_is_named_with_the_setting_to_change():
    with pytest.raises(TlslabError, match=r"cannot download absent==1.*PIP_INDEX_URL"):
        wheels.resolve(["absent==1"], HOST, WORKERS)


@pytest.mark.parametrize("text", ["a --index-url=x", "-r file", "a @ file:///a.whl", "a==1\\n-e ."])
def test_a_requirement_holds_only_a_name_and_versions(tmp_path, text):
    (tmp_path / "recipe.toml").write_text(f'name = "mine"\nwheels = ["{text}"]')
    with pytest.raises(InputError, match=r"recipe\.toml: wheels: .*a name and its versions"):
        known_parts([tmp_path])
