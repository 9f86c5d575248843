import hashlib
import sys

from anyascii import anyascii

from protocol.text import _transliterations, header_key, to_ascii


def test_the_table_is_that_of_anyascii_0_3_3_for_every_code_point():
    table = _transliterations()
    assert table == [anyascii(chr(point)) for point in range(sys.maxunicode + 1)]
    assert (
        hashlib.sha256("\0".join(table).encode()).hexdigest()
        == "3c9e8b0bb52b464d91fbf7bcb5da0bede4b6cfc91f9db377c8e585c8f1b79812"
    )


def test_text_and_headers_are_levelled():
    assert [to_ascii(text) for text in ("Strauß", "王伟", "O´Neil", "ΟΔΥΣΣΈΑΣ")] == [
        "strauss",
        "wangwei",
        "o'neil",
        "odysseas",
    ]
    assert {header_key(header) for header in ("Birth Date", "birth_date", "BÍRTH-DATE")} == {"birthdate"}
