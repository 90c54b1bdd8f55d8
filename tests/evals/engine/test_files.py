import pytest

from evals.engine.errors import InvalidInput, LimitExceeded
from evals.engine.files import decode_text, read_text, write_new_file

CHINESE = "name: 退货\nturn: 鞋子不合脚，能退吗？\n"
FRENCH = "name: café\nturn: Où est ma commande — déjà payée ?\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk"]
)
def test_chinese_reads_the_same_in_every_encoding(encoding):
    assert decode_text(CHINESE.encode(encoding)) == CHINESE


@pytest.mark.parametrize("text", [FRENCH, "Größe ändern\n", "¿Cuánto cuesta?\n", "It’s “ok”\n"])
def test_windows_1252_is_not_taken_for_chinese(text):
    assert decode_text(text.encode("cp1252")) == text


def test_a_line_pasted_from_another_encoding_is_read():
    assert decode_text(CHINESE.encode() + "备注：很急\n".encode("gbk")) == CHINESE + "备注：很急\n"


def test_every_kind_of_line_end_becomes_one(tmp_path):
    (tmp_path / "a").write_bytes(b"a\r\nb\rc\n")
    assert read_text(tmp_path / "a", limit=7) == "a\nb\nc\n"
    with pytest.raises(LimitExceeded):
        read_text(tmp_path / "a", limit=6)


@pytest.mark.parametrize("name", ["missing", ".", "a\x00b"])
def test_what_cannot_be_read_is_bad_input(tmp_path, name):
    with pytest.raises(InvalidInput, match="cannot be"):
        read_text(tmp_path / name, limit=9)


def test_a_new_file_is_not_written_through_a_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InvalidInput, match="already exists"):
        write_new_file(tmp_path / "link", "text")
    assert not (tmp_path / "elsewhere").exists()
