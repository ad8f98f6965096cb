"""Unpacking, exporting, importing and pruning, on small made-up roots."""

import gzip
import io
import os
import tarfile

import pytest
from synthetic import synthetic_run
from typer.testing import CliRunner

from tlslab.cli.stack import stack_app
from tlslab.hosts.host import LocalHost
from tlslab.hosts.process import Finished
from tlslab.model.errors import InputError, TlslabError
from tlslab.model.folder import create_run
from tlslab.model.stack import Artifact, Manifest
from tlslab.stack import cache, open_stack, store, trees
from tlslab.stack.archive import export_stack, import_stack
from tlslab.stack.parts.compiling import synchronise
from tlslab.stack.prune import prune_cache
from tlslab.stack.recipe import File


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def small_stack(note="a note"):
    with cache.scratch() as scratch:
        root = scratch / "stack" / "rootfs"
        trees.make_folder(root / "etc")
        (root / "etc/note").write_text(note)
        (root / "server").write_bytes(bytes(range(256)) * 64)
        (root / "server").chmod(0o755)
        (root / "link").symlink_to("/server")
        contents = store.write_contents(root)
        programs, modules = (
            {name: Artifact(path=path, version="1", sha256=cache.sha256_of(root / file))}
            for name, path, file in (
                ("server", "/link", "server"),
                (store.CONTENTS, contents, contents[1:]),
            )
        )
        manifest = Manifest(source="debian", programs=programs, modules=modules)
        return store.keep(root.parent, manifest.sealed())


def archive_of(*members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, kind, linkname in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode = kind, linkname, 0o6777
            archive.addfile(member)
    return tarfile.open(fileobj=io.BytesIO(packed.getvalue()))


@pytest.mark.parametrize(
    "members",
    [
        [("../beside/new", tarfile.REGTYPE, "")],
        [("{beside}/new", tarfile.REGTYPE, "")],
        [("door", tarfile.SYMTYPE, "{beside}"), ("door/new", tarfile.REGTYPE, "")],
        [("door", tarfile.SYMTYPE, "{beside}/kept"), ("door", tarfile.REGTYPE, "")],
        [("door", tarfile.LNKTYPE, "{beside}/kept")],
        [("pipe", tarfile.FIFOTYPE, "")],
    ],
)
def test_an_archive_cannot_reach_outside_its_folder(tmp_path, members):
    beside = trees.make_folder(tmp_path / "beside")
    (beside / "kept").write_text("mine")
    filled = [(n.format(beside=beside), k, to.format(beside=beside)) for n, k, to in members]
    with pytest.raises(tarfile.TarError):
        trees.extract(archive_of(*filled), tmp_path / "into")
    assert [(path.name, path.read_text()) for path in beside.iterdir()] == [("kept", "mine")]


def test_unpacked_modes_ignore_the_umask_and_drop_special_bits(tmp_path):
    umask = os.umask(0o077)
    try:
        trees.extract(archive_of(("bin/su", tarfile.REGTYPE, "")), tmp_path / "into")
    finally:
        os.umask(umask)
    assert {(tmp_path / "into" / p).stat().st_mode & 0o7777 for p in ("bin", "bin/su")} == {0o755}


def test_linking_follows_an_absolute_link_within_the_root_only(tmp_path):
    (trees.make_folder(tmp_path / "package/lib") / "file").touch()
    beside = trees.make_folder(tmp_path / "beside")
    (trees.make_folder(tmp_path / "root") / "lib").symlink_to(beside)
    trees.link_tree(tmp_path / "package", tmp_path / "root")
    assert not list(beside.iterdir())
    assert (tmp_path / f"root{beside}/file").exists()


def test_a_work_folder_keeps_the_times_of_unchanged_files_and_its_target(tmp_path):
    files = {f"src/{name}": File(b"one") for name in ("same", "edited", "deleted")}
    work = tmp_path / "work"
    synchronise(files, work)
    for path in (work / "src").iterdir():
        os.utime(path, (1, 1))
    (trees.make_folder(work / "target") / "object").touch()
    (work / "litter").touch()
    files["src/edited"] = File(b"two")
    del files["src/deleted"]
    synchronise(files, work)
    names = [name for name, _ in trees.entries(work)]
    assert names == ["src", "src/edited", "src/same", "target", "target/object"]
    assert (work / "src/same").stat().st_mtime == 1 < (work / "src/edited").stat().st_mtime


def test_the_digest_covers_files_that_are_no_program():
    assert small_stack("one").manifest.digest != small_stack("two").manifest.digest


def test_a_stack_opens_by_folder_manifest_or_the_start_of_its_digest():
    stack = small_stack()
    for name in (stack.folder, stack.folder / "stack.json", stack.manifest.digest[:6].upper()):
        assert open_stack(name) == stack


@pytest.mark.parametrize("name", ["0123abcd", "no/such/folder", "x" * 5000])
def test_an_unknown_stack_points_to_import(name):
    with pytest.raises(InputError, match="tlslab stack import"):
        open_stack(name)


def test_a_changed_program_is_never_measured():
    stack = small_stack()
    (stack.root / "server").write_text("another")
    with pytest.raises(TlslabError, match="damaged: /link"):
        open_stack(stack.folder)


def test_an_export_of_an_import_is_the_same_file(tmp_path, monkeypatch):
    stack = small_stack()
    export_stack(stack, tmp_path / "one.tar.gz")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "next year"))
    again = import_stack(tmp_path / "one.tar.gz")
    export_stack(again, tmp_path / "two.tar.gz")
    assert again.folder != stack.folder
    assert again.manifest == stack.manifest
    assert (tmp_path / "one.tar.gz").read_bytes() == (tmp_path / "two.tar.gz").read_bytes()


def test_the_commands_export_a_runs_stack_and_import_it(tmp_path):
    stack, file = small_stack("measured"), str(tmp_path / "stack.tar.gz")
    small_stack("used later")
    info = synthetic_run().info.model_copy(update={"stacks": {"default": stack.manifest}})
    with create_run(tmp_path / "run", info):
        pass

    def output(*words):
        return CliRunner().invoke(stack_app, words, catch_exceptions=False).stdout

    output("export", str(tmp_path / "run"), file)
    cache.discard(stack.folder)
    assert stack.manifest.digest[:12] not in output("list")
    assert output("import", file) == f"{stack.folder}\n"
    assert stack.manifest.digest[:12] in output("list")


def test_an_import_repairs_a_damaged_copy(tmp_path):
    stack = small_stack()
    export_stack(stack, tmp_path / "stack.tar.gz")
    (stack.root / "etc/note").write_text("edited")
    with pytest.raises(TlslabError, match="damaged: /etc/note"):
        export_stack(stack, tmp_path / "other.tar.gz")
    assert store.altered_files(import_stack(tmp_path / "stack.tar.gz")) == []


def test_an_export_never_overwrites(tmp_path):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(InputError, match="never overwritten"):
        export_stack(small_stack(), tmp_path / "taken")
    assert (tmp_path / "taken").read_text() == "mine"


def repacked(old, new):
    return lambda data: gzip.compress(gzip.decompress(data).replace(old, new))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", ""),
        (lambda data: b"plain text", ""),
        (lambda data: data[: len(data) // 2], ""),
        (lambda data: data[:-8] + bytes(8), "CRC"),
        (repacked(b"a note", b"a nose"), "/etc/note"),
        (repacked(b'"version": "1"', b'"version": "2"'), "does not match its digest"),
    ],
)
def test_a_damaged_archive_gives_one_message_and_leaves_nothing(tmp_path, damage, cause):
    stack, file = small_stack(), tmp_path / "stack.tar.gz"
    export_stack(stack, file)
    cache.discard(stack.folder)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match=f"is damaged.*{cause}.*Nothing was imported"):
        import_stack(file)
    assert not [*cache.folder("stacks").iterdir(), *cache.folder("scratch").iterdir()]


class RecordingHost(LocalHost):
    def run(self, command, **options):
        self.command = command
        return Finished(0, "", "")


def test_pruning_takes_unused_stacks_with_their_images_and_keeps_the_rest():
    old, recent, host = small_stack("old"), small_stack("recent"), RecordingHost()
    os.utime(old.folder, (0, 0))
    assert prune_cache(host, 30)[0] == 1
    assert store.cached_stacks() == [recent]
    assert host.command == ["docker", "image", "rm", f"tlslab:{old.manifest.digest[:16]}"]
    prune_cache(host, None)
    assert store.cached_stacks() == []


def test_pruning_everything_spares_a_stack_that_a_run_has_open():
    busy, _ = small_stack("busy"), small_stack("idle")
    store.open_stack(busy.folder)
    assert prune_cache(RecordingHost(), None)[0] == 1
    assert store.cached_stacks() == [busy]


def test_an_export_does_not_replace_a_file_that_appears_meanwhile(tmp_path, monkeypatch):
    stack, file = small_stack(), tmp_path / "stack.tar.gz"
    monkeypatch.setattr(os, "fsync", lambda _: file.write_text("mine"))
    with pytest.raises(InputError, match="never overwritten"):
        export_stack(stack, file)
    assert file.read_text() == "mine"
    assert not list(tmp_path.glob("*.partial"))


def test_pruning_refuses_while_a_build_runs():
    with cache.writing(), pytest.raises(TlslabError, match="A build is using the cache"):
        prune_cache(RecordingHost(), None)


def test_a_cache_that_cannot_be_written_gives_one_message(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(TlslabError, match="XDG_CACHE_HOME"), cache.writing():
        pass
