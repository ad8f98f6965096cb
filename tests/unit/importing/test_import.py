"""`tlslab import`, on files as spreadsheets save them."""

import pytest

from tlslab.importing import import_csv
from tlslab.model.errors import InputError
from tlslab.model.folder import read_run
from tlslab.report import summarise

HEADER = "scenario,engine,cores,handshakes_per_s\n"
SEMICOLONS = HEADER.replace(",", ";")
PLAIN = HEADER + "rsa2k,Café,1,847.5\nrsa2k,Café,16,12400\n"


@pytest.fixture
def imported(tmp_path):
    def read(content, **options):
        file = tmp_path / "figures.csv"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return import_csv(file, tmp_path / "run", **options)

    return read


def rows(result):
    trials = read_run(result.run.path).trials
    return [
        (t.cell["scenario"], t.cell["engine"], t.cell.cores, t.metrics["handshakes_per_s"])
        for t in trials
    ]


def column(*rates, delimiter=";"):
    lines = (delimiter.join(["a", "b", "1", f'"{rate}"']) + "\n" for rate in rates)
    return HEADER.replace(",", delimiter) + "".join(lines)


SAVED = {
    "plain": PLAIN,
    "byte-order mark and CRLF": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "UTF-16 with tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": PLAIN.encode("utf-16-be"),
    "Windows-1252": PLAIN.encode("cp1252"),
    "German": "sep=;\n" + SEMICOLONS + "rsa2k;Café;1;847,5\nrsa2k;Café;16,0;12.400\n",
    "French": SEMICOLONS + "rsa2k;Café;1;847,50\nrsa2k;Café;16;12\u202f400,00\n",
    "Swiss": SEMICOLONS + "rsa2k;Café;1;847.5\nrsa2k;Café;16;12'400\n",
    "American": HEADER + 'rsa2k,Café,1,847.5\nrsa2k,Café,16,"12,400"\n',
    "scientific": HEADER + "rsa2k,Café,1,8.475E+02\nrsa2k,Café,16,1.24e4\n",
    "title, empty rows and a total": f"Lab results, Q3,,\n,,,\n{PLAIN}\n,,,\nTotal,,17,13247.5\n",
    "other case and order": " Cores ,Handshakes/s,ENGINE,Scenario\n1,847.5,Café,RSA2K\n"
    "16,12400,CAFÉ,Rsa2k\n",
    "two files joined": HEADER + "rsa2k,Café,1,847.5\n" + HEADER + "rsa2k,Café,16,12400",
    "an empty first column": "".join(f",{line},\n" for line in PLAIN.splitlines()),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_a_sheet_gives_the_same_figures(imported, content):
    assert rows(imported(content)) == [("rsa2k", "Café", 1, 847.5), ("rsa2k", "Café", 16, 12400)]


@pytest.mark.parametrize(
    ("content", "rates"),
    [
        (column("1.650", "1.234.567"), [1650, 1234567]),
        (column("1,650", "12,34,567"), [1650, 1234567]),
        (column("1,650", "0,125"), [1.65, 0.125]),
        (column("847", "1.650"), [847, 1650]),
        (column("1,653", "3,201", delimiter=","), [1653, 3201]),
        (column("847.125", "912.250", delimiter=","), [847.125, 912.25]),
    ],
)
def test_the_whole_column_decides_what_a_mark_before_three_digits_means(imported, content, rates):
    assert [row[3] for row in rows(imported(content))] == rates


def test_a_mark_that_is_only_likely_is_said_aloud(imported):
    (notice,) = imported(column("1,653", delimiter=",")).notices
    assert "'1,653' on line 2 as 1653" in notice
    assert "--decimal comma" in notice


@pytest.mark.parametrize(("decimal", "rate"), [("point", 1.653), ("comma", 1653)])
def test_an_ambiguous_column_is_refused_until_the_decimal_mark_is_named(imported, decimal, rate):
    with pytest.raises(InputError, match=r"line 2: '1\.653' is ambiguous.*--decimal"):
        imported(column("1.653", "3.201"))
    assert rows(imported(column("1.653", "3.201"), decimal=decimal))[0][3] == rate


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "has no header"),
        (HEADER, "has no figure"),
        ("Results\nscenario,engine,cores,speed\n", "line 2: the header lacks handshakes_per_s"),
        ("cores," + HEADER, "two cores columns"),
        (b"PK\x03\x04\x14\x00", "is a workbook"),
        (PLAIN.encode("utf-16")[:-1], "not readable text"),
        (column("847,5", "912.5"), "line 2: '847,5' has a decimal comma, but '912.5' on line 3"),
        (column("#DIV/0!"), "line 2: handshakes_per_s is '#DIV/0!'"),
        (column("inf"), "Write a positive number"),
        (column("-5"), "Write a positive number"),
        (column("0"), "leave it empty"),
        (column("1e999"), "no server can have done"),
        (HEADER + "a,b,1,1,650\n", "line 2: it has more values than the header"),
        (HEADER.strip() + ",source\na,b,1,1,650\n", "line 2: 1,650 may be one number"),
        (HEADER + "a,b,1.5,100\n", "line 2: cores is '1.5'"),
        (HEADER + "a,b,0,100\n", "line 2: cores is '0'"),
        (HEADER + "a,b,1,100\n,b,2,200\n", "line 3: scenario is empty"),
        (HEADER + 'a,"b,1,100\na,b,2,200\n', "line 2: a quote is never closed"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause_and_leaves_no_folder(
    imported, tmp_path, content, cause
):
    with pytest.raises(InputError) as raised:
        imported(content)
    assert cause in str(raised.value)
    assert not (tmp_path / "run").exists()


def test_rows_and_columns_that_are_left_out_are_named(imported):
    result = imported(HEADER.strip() + ",CPU\na,b,1,100,Xeon\na,b,2,n/a,Xeon\na,b,4,,Xeon\n")
    assert len(rows(result)) == 1
    assert "'CPU'" in result.notices[1]
    assert "lines 3, 4" in result.notices[0]


def test_repeated_rows_are_repeats_and_the_series_is_fitted_and_noted_imported(imported):
    lines = (
        f"My PQ mix,<b>HSM</b>,{cores},{min(cores, 8) * rate},Vendor brief\n"
        for cores in (1, 2, 4, 8, 16, 32)
        for rate in (990, 1000, 1010)
    )
    summary = summarise(imported(HEADER.strip() + ",source\n" + "".join(lines)).run)
    assert [(cell.trials, cell.notes) for cell in summary.cells] == [(3, ["imported"])] * 6
    assert summary.scaling[0].model == "ceiling"
    assert summary.scaling[0].peak_cores == pytest.approx(8, rel=0.05)
    assert "Source: Vendor brief" in summary.caveats


def test_what_the_file_does_not_say_is_unknown_and_not_our_default(imported):
    cell = imported(PLAIN).run.trials[0].cell
    assert (cell["server"], cell["generator"]) == ("unknown", "unknown")


def test_our_own_scenarios_are_known_by_their_other_names(imported):
    result = imported(HEADER + "MLKEM768+ML-DSA-65,OpenSSL,1,500\n")
    assert rows(result) == [("mlkem768-mldsa65", "openssl", 1, 500)]


def test_a_run_is_never_overwritten(imported):
    first = imported(PLAIN)
    with pytest.raises(InputError, match="already holds a run"):
        imported(column("5"))
    assert len(rows(first)) == 2
