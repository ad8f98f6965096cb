"""One rule reads every list of numbers."""

import random
import shlex

import pytest

from tlslab.model.command import command_for
from tlslab.model.errors import InputError
from tlslab.model.quantities import numbers
from tlslab.model.study import KEYS, load_study

LISTS = ["rates", "sizes", "response_bytes", "cores", "requests", "resumed", "depths"]


@pytest.mark.parametrize(
    "text",
    [
        *("1,2,4", "1-4,8", "1,10", "1,10,100", "1,2,4,8,16,32,64,128", "1-64,128", "128,64,1"),
        *("25%,50%,90%", "0,90%", "0%,80%", "50%,100%", "0,0.5", "5000,50k", "5k,80k"),
        "32,64KiB",
        *("32,4KiB,4MiB", "256,512,1KiB", "100,200,400", "0,256", "100,1000", "peak,500"),
    ],
)
def test_commas_that_can_only_separate_do_so(text):
    assert numbers(text) == text.split(",")


@pytest.mark.parametrize(
    "text",
    [
        *("1,500", "50,100", "100,200", "10,000", "1,500/s", "4,194,304", "1,048,576", "1,500.5"),
        *("500,1,500", "1,500,2,500", "500, 1,500", "500;1,500", "peak,1,500", "500,1,000"),
        *("1,5k", "12,5%", "1,5 MiB", "847,5", "1.650,5", "0,05"),
    ],
)
def test_a_comma_that_may_be_part_of_a_number_is_refused_and_the_remedy_works(text):
    with pytest.raises(ValueError, match="one number or several"):
        numbers(text)
    assert len(numbers(text.replace(",", ", "))) > 1


@pytest.mark.parametrize("key", [*LISTS, "threads_per_core"])
@pytest.mark.parametrize("typed", ["1,500", ["2", "50,100"]])
def test_every_list_of_numbers_follows_the_rule(key, typed):
    with pytest.raises(InputError, match="one number or several"):
        load_study(algorithms="SHA2-256", **{key: typed})


def test_a_file_named_like_the_list_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "1,2").touch()
    assert load_study(requests="1,2").requests == (1, 2)


@pytest.mark.parametrize("key", LISTS)
def test_a_written_command_reads_back_to_the_same_list(key):
    chance = random.Random(1)
    pool = {
        "rates": [1, 2.5, 12, 50, 100, 847, 1500, "5%", "100%", "peak"],
        "resumed": [0, 0.05, 0.125, 0.9, 1],
    }.get(key, [32, 50, 64, 100, 128, 500, 1000])
    for _ in range(40):
        wanted = {"algorithms": "SHA2-256"} if key in ("sizes", "depths") else {}
        study = load_study(**wanted, **{key: chance.sample(pool, chance.randint(2, 4))})
        words = shlex.split(command_for(study))
        text = words[words.index(KEYS[key].flag) + 1]
        assert load_study(**wanted, **{key: text}) == study


@pytest.mark.parametrize("rate", [-5, 0, "-5%", "nan", float("nan"), float("inf"), 1e300, 1e-300])
def test_a_rate_out_of_range_is_refused(rate):
    with pytest.raises(InputError, match="rate"):
        load_study(rates=rate)
