import shlex

import pytest
from typer.testing import CliRunner

from tlslab import InputError, load_study
from tlslab.cli.app import app
from tlslab.model.command import command_for
from tlslab.plan.setup import Setup


def written(tmp_path, text, name="study.toml", encoding="utf-8"):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def complaint(source=None, **settings):
    with pytest.raises(InputError) as caught:
        Setup.of(load_study(source, **settings)).cells({"local": 2})
    return str(caught.value)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("RSA2K", "rsa2k"),
        ("X25519-MLKEM768+RSA", "x25519mlkem768-rsa2k"),
        ("MLKEM768+ML-DSA-65", "mlkem768-mldsa65"),
        ("MLKEM768+FN-DSA-512", "mlkem768-fndsa512"),
        (" ml_kem 768 ML.DSA.65", "mlkem768-mldsa65"),
    ],
)
def test_scenarios_are_found_in_any_case_and_punctuation(typed, name):
    assert load_study(scenarios=typed).scenarios == (name,)


@pytest.mark.parametrize(
    ("typed", "counts"),
    [
        ("1-4,8", (1, 2, 3, 4, 8)),
        (2, (2,)),
        ([4, "1", 4], (1, 4)),
        ("1 – 3, all", (1, 2, 3, "all")),
        ("1 2", (1, 2)),
    ],
)
def test_core_counts_are_read_as_people_write_them(typed, counts):
    assert load_study(cores=typed).cores == counts


@pytest.mark.parametrize(
    ("typed", "seconds"), [(2, 2), ("2", 2), ("2s", 2), ("500ms", 0.5), ("1.5 Minutes", 90)]
)
def test_durations_are_read_with_or_without_a_unit(typed, seconds):
    assert load_study(duration=typed).duration_s == seconds


def test_rates_may_be_numbers_or_shares_of_the_peak():
    assert load_study(rate="25%, 1.5k,100,200/s").rates == ("25%", 1500, 100, 200)
    assert "one number or several" in complaint(rate="10,000")
    assert "one number or several" in complaint(rate="2,500")
    assert load_study(rate="50, 500").rates == load_study(rate=[50, 500]).rates == (50, 500)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_opens_with_a_byte_order_mark_crlf_and_an_odd_path(tmp_path, encoding):
    text = 'Scenario = "RSA2K"\r\nENGINES = ["OpenSSL"]\r\nmax-warmup = "1s"\r\n'
    study = load_study(written(tmp_path, text, "études à moi/my study.toml", encoding))
    assert (study.scenarios, study.engines, study.max_warmup_s) == (("rsa2k",), ("openssl",), 1)


def test_flags_win_over_the_file(tmp_path):
    study = load_study(written(tmp_path, "cores = [1, 2]\nrepeats = 9"), cores="4")
    assert (study.cores, study.repeats) == ((4,), 9)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ('engines = ["libqos"]', ["engines", "'liboqs'"]),
        ('scenarios = ["rsa2048"]', ["scenarios", "'rsa2k'"]),
        ("repeets = 3", ["repeets", "'repeats'"]),
        ('servers = "ngnix"', ["servers", "'nginx'"]),
        ('cores = "4-1"', ["cores", "must rise"]),
        ("cores = 0", ["cores", "must rise"]),
        ("cores = true", ["cores", "no core count"]),
        ("cores = []", ["cores", "empty"]),
        ('duration = "2 fortnights"', ["duration", '"500ms"']),
        ("duration = " + "9" * 400, ["duration"]),
        ('engines = "~nobody-at-all/x"', ["engines", "no file"]),
        ("duration = nan", ["duration"]),
        ("duration = 2s", ["not valid TOML", "line 1"]),
        ("duration = “2s”", ["curly quotes"]),
        ("repeats =\u00a03", ["non-breaking space"]),
        ("```toml\nrepeats = 3\n```", ["Remove the ```"]),
        ("# nothing", ["holds no setting"]),
        ("repeats = 0", ["repeats", "greater than or equal to 1"]),
        ("repeats = true", ["repeats", "whole number"]),
        ("repeats = 2\nRepeats = 3", ["Repeats", "twice"]),
        ('engines = "liboqs"\n[options.liboqs]\nx = 1', ["options", "unknown option"]),
        ('target = "a b:1"', ["target", "HOST:PORT"]),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_remedy(tmp_path, text, parts):
    path = written(tmp_path, text)
    message = complaint(path)
    assert message.startswith(str(path))
    assert all(part in message for part in parts), message
    assert "\n" not in message


def test_a_mistake_in_a_flag_names_the_flag_and_not_the_file(tmp_path):
    assert complaint(written(tmp_path, "repeats = 2"), engines="opensl").startswith("--engine: ")


def test_the_limits_are_refused_at_once(tmp_path):
    assert "1 MiB" in complaint(written(tmp_path, "#" * (1 << 20) + "\n"))
    assert "100,000 trials" in complaint(cores="1-4096", repeats=100)


@pytest.mark.parametrize(
    "line", ['name = "a\\nglobal"', 'name = "a b"', 'cipher = "x\\n bind :80"', 'name = "$(id)"']
)
def test_no_text_of_a_scenario_can_add_a_line_or_a_word(tmp_path, line):
    path = written(tmp_path, f'group = "X25519"\nsignature = "RSA-2048"\n{line}', "own.toml")
    assert complaint(scenarios=str(path)).startswith(f"{path}: {line.split()[0]}: ")


@pytest.mark.parametrize("value", ["a\\nb = c", "$ENV::HOME", 'a\\"b', "a # b"])
def test_no_text_of_an_engine_can_add_a_line_to_openssl_cnf(tmp_path, value):
    text = f'takes_over = ["X25519"]\n[module]\nname = "p"\npath = "p.so"\nsettings.k = "{value}"'
    path = written(tmp_path, text, "own/engine.toml")
    assert "module.settings.k" in complaint(engines=str(path.parent))


def test_paths_in_a_study_start_from_its_folder(tmp_path):
    written(tmp_path, 'group = "mlkem-768"\nsignature = "ecdsa p256"', "lab/My Own é.toml")
    setup = Setup.of(load_study(written(tmp_path, 'scenarios = ["My Own é.toml"]', "lab/s.toml")))
    (scenario,) = setup.scenarios.values()
    assert (scenario.name, scenario.algorithms) == ("My-Own", ("ML-KEM-768", "ECDSA-P256"))


def test_a_broken_template_is_refused_before_anything_is_built(tmp_path):
    path = written(tmp_path, "bind :{{ prot }}", "own.cfg.j2")
    assert complaint(templates={"haproxy": path}) == (
        f"{path}: 'prot' is undefined. Did you mean 'port'?"
    )


def test_with_no_engine_named_each_scenario_gets_one_that_can_serve_it():
    cells = Setup.of(load_study(cores=1)).cells({"local": 2})
    assert [cell["engine"] for cell in cells] == ["openssl", "openssl", "openssl", "liboqs"]


def test_an_engines_options_are_swept_for_that_engine_alone(tmp_path):
    text = 'takes_over = ["X25519"]\noptions.batch.default = 8'
    engine = written(tmp_path, text, "fast/engine.toml")
    options = {"FAST": {"Batch": ["16", 32]}}
    study = load_study(scenario="rsa2k", cores=1, engines=f"openssl,{engine}", options=options)
    assert [cell.options for cell in Setup.of(study).cells({"local": 2})] == [
        {},
        {"batch": 16},
        {"batch": 32},
    ]


def test_a_template_may_use_an_engines_options(tmp_path):
    engine = written(
        tmp_path, 'takes_over = ["X25519"]\noptions.batch.default = 8', "a,b/engine.toml"
    )
    template = written(tmp_path, "{{ options.batch }}", "own.j2")
    assert Setup.of(
        load_study(engines=str(engine), server="nginx", templates={"nginx": template})
    ).templates


def test_the_recorded_command_asks_for_the_same_study(tmp_path, monkeypatch):
    text = """
        title = "It's a $(test); really"
        scenarios = ["rsa2k"]
        cores = "1-3,all"
        rates = ["50%", 100, 250]
        max_p99 = "20ms"
        precision = "5%"
        batch_wakeups = true
        threads_per_core = [1, 2]
        servers = "nginx"
        templates.nginx = ["a b.j2", "c,d.j2"]
    """
    written(tmp_path, "", "a b.j2")
    written(tmp_path, "", "c,d.j2")
    study, asked = load_study(written(tmp_path, text)), []
    monkeypatch.setattr("tlslab.cli.measuring.show_plan", lambda setup, _: asked.append(setup))
    result = CliRunner().invoke(app, [*shlex.split(command_for(study))[1:], "--dry-run"])
    assert result.exit_code == 0, result.exception
    assert asked[0].study.model_dump() == study.model_dump()
