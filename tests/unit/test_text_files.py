"""Bytes become the text that was saved, however short the file."""

import pytest

from tlslab.model.errors import InputError
from tlslab.model.files import read_text, read_toml

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "utf-16-le", "utf-16-be", "utf-32-le"]
WESTERN = ["x", "é", "×", "aÉb", "ÄÖÜ", "µs", "€5", "–", "1\xa0650", "coding: cp1252 é"]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_a_short_file_is_read_as_it_was_saved(tmp_path, encoding):
    words = WESTERN if encoding == "cp1252" else [*WESTERN, "日本語", "Łódź", "😀"]
    for word in words:
        for form in ('title="{}"\n', "# {}\nrepeats = 3\n", "{{% if x %}}{}{{% endif %}}"):
            text = form.format(word)
            (tmp_path / "file").write_bytes(text.replace("\n", "\r\n").encode(encoding))
            assert read_text(tmp_path / "file") == text


def test_a_file_that_is_cut_inside_a_letter_is_refused(tmp_path):
    (tmp_path / "file").write_bytes('title = "Results"\n'.encode("utf-16")[:-1])
    with pytest.raises(InputError, match="not readable text"):
        read_text(tmp_path / "file")


def test_dots_and_brackets_in_strings_and_comments_are_no_nesting(tmp_path):
    busy = "a.[" * 40
    text = f'# {busy}\na = "\\"{busy}"\nb = \'{busy}\'\nc = """\n"{busy}""""\nd = [{"0.5," * 40}]\n'
    (tmp_path / "file").write_text(text + f"e = '''\n'{busy}'''\n")
    assert list(read_toml(tmp_path / "file")) == list("abcde")
