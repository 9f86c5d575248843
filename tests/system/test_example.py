"""The example that the page offers: real processes, of which nothing is left afterwards."""

import socket
from contextlib import closing
from urllib.parse import urlsplit

import pytest

import data_owner
from data_owner.api import viewing
from data_owner.api.practising import start_example
from data_owner.project.home import Home


def test_one_link_gives_the_example_its_result_and_all_of_it_is_marked_and_then_gone(tmp_path):
    with closing(start_example()) as example:
        overview = viewing.overview(Home(example.home))
        assert overview.is_agreed
        assert overview.agreement.is_practice
        assert not data_owner.check(example.file, home=example.home).warnings
        result = data_owner.link(example.file, home=example.home, report=tmp_path / "report.html")
        assert result.pairs == pytest.approx(example.shared, rel=0.03)
        for text in (tmp_path / "report.html").read_text("utf-8"), data_owner.receipt(home=example.home):
            assert "All the people are invented" in text
    assert not example.home.parent.exists()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(overview.server).port))
