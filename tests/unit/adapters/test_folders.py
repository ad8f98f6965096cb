"""The folders of servers and generators: finding them, and the mistakes that users make in them."""

import shutil

import pytest
from product import CHECKOUT
from typer.testing import CliRunner

from tlslab import InputError, Serving, load_study
from tlslab.adapters.loading import server_named
from tlslab.cli import app
from tlslab.model.algorithms import GROUPS
from tlslab.model.catalogue import Catalogue
from tlslab.plan.setup import Setup, recipe_folders
from tlslab.stack.recipe import known_parts


@pytest.fixture
def mine(tmp_path):
    return shutil.copytree(CHECKOUT / "servers/nginx", tmp_path / "mine")


def setup_of(**settings):
    return Setup.of(load_study(scenarios="rsa2k", cores=1, **settings))


def test_a_study_file_names_folders_from_where_it_lies(mine, tmp_path):
    shutil.copytree(CHECKOUT / "loadgen/k6", tmp_path / "load.v2")
    (tmp_path / "study.toml").write_text('servers = ["mine", "NGINX"]\ngenerator = "./load.v2"\n')
    setup = setup_of(source=tmp_path / "study.toml")
    pairs = [(cell["server"], cell["generator"]) for cell in setup.cells({"local": 1})]
    assert pairs == [("mine", "load.v2"), ("nginx", "load.v2")]


def test_the_folder_of_a_shipped_server_is_that_server():
    assert load_study(servers=str(CHECKOUT / "servers/nginx")).servers == ("nginx",)


@pytest.mark.parametrize(
    ("file", "text", "complaint"),
    [
        ("server.toml", 'name = "NGINX"', "may not be called NGINX"),
        ("server.toml", "can_paws = true", "server.toml: can_paws: unknown key"),
        ("server.toml", 'library = "ring"', "Add engine ="),
        ("server.toml", 'config = "other.conf"', "other.conf.j2"),
        ("nginx.conf.j2", "{{ prot }}", "nginx.conf.j2: 'prot' is undefined"),
        ("adapter.py", "import no_such_module", "cannot load this adapter: No module"),
        ("adapter.py", "", "defines no adapter"),
        ("adapter.py", "from tlslab import Server as adapter", "has no method command"),
    ],
)
def test_a_mistake_in_a_folder_is_named_before_anything_is_built(mine, file, text, complaint):
    (mine / file).write_text(text)
    with pytest.raises(InputError, match=complaint):
        setup_of(servers=str(mine))


def test_a_server_without_a_config_takes_no_template(mine):
    (mine / "server.toml").write_text("")
    with pytest.raises(InputError, match="mine has no config"):
        load_study(servers=str(mine), templates={"mine": mine / "nginx.conf.j2"})


def test_a_copied_server_renders_its_own_copy_of_a_shared_template(mine):
    parts = mine / "nginx-parts.j2"
    parts.write_text(parts.read_text().replace("stderr error", "stderr crit"))
    serving = Serving(Catalogue().scenario("rsa2k"), "127.0.0.1", 1, [0], 1)
    assert "stderr error" in server_named("nginx").config_text(serving)
    assert "stderr crit" in server_named(str(mine)).config_text(serving)


@pytest.mark.parametrize("group", GROUPS)
def test_nginx_knows_each_group_by_its_code_point(group):
    scenario = Catalogue().scenario("rsa2k").model_copy(update={"group": group})
    config = server_named("nginx").config_text(Serving(scenario, "127.0.0.1", 1, [0], 1))
    assert f'"1 . 0x{GROUPS[group].code_point:04x}" "";' in config


def test_only_the_source_in_a_servers_folder_rebuilds_its_part(mine):
    (mine / "recipe.toml").write_text('name = "mine"')
    (mine / "build.sh").write_text("true\n")
    folders = recipe_folders(setup_of(servers=str(mine)))

    def fingerprint_after_editing(*names):
        for name in names:
            (mine / name).write_text((mine / name).read_text() + "\n")
        return known_parts(folders)["mine"].fingerprint

    first = fingerprint_after_editing()
    assert fingerprint_after_editing("adapter.py", "nginx.conf.j2", "server.toml") == first
    assert fingerprint_after_editing("build.sh") != first


def test_list_and_doctor_show_a_server_from_its_folder(mine):
    (mine / "server.toml").write_text('summary = "Our edge proxy"\npath = "not-built"')
    words = ["--engine", "openssl", "--server", str(mine)]
    assert "Our edge proxy" in CliRunner().invoke(app, ["list", *words]).output
    checked = CliRunner().invoke(app, ["doctor", *words])
    assert checked.exit_code == 1 and ["NO", "mine"] in [
        line.split()[:2] for line in checked.output.splitlines()
    ]


def test_a_key_servers_engine_and_cores_come_from_the_options_that_it_names(tmp_path):
    text = (CHECKOUT / "engines/keyless/engine.toml").read_text()
    (tmp_path / "hsm.toml").write_text(
        text.replace("key_engine", "signer").replace("key_cores", "signer_cores")
    )
    options = {"hsm": {"signer": "offload-threads", "signer_cores": 3}}
    options["offload-threads"] = {"threads": 2}
    setup = setup_of(engines=str(tmp_path / "hsm.toml"), options=options)
    (key_cell,) = map(setup.key_cell, setup.cells({"local": 1}))
    assert (key_cell["engine"], key_cell.cores) == ("offload-threads", 3)
    assert key_cell.options == {"threads": 2}
