"""Whole runs by REST alone."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import ROOT
from tests.linkage_unit import rest

PACKED = {"Accept": "application/octet-stream"}


def test_each_owner_gets_its_own_pairs_sorted_by_ref(any_server):
    left, right = rest.two_sides()
    left.refs[:8, 1:] = 0  # trailing and embedded zero bytes must not upset the order
    left.refs[4:8, 0] = 0
    left.refs[4:8, -1] = [3, 0, 2, 1]
    inviter, joiner = rest.project(any_server)
    for number in (2, 0, 1, 0):
        inviter.put(number, rest.part(left, 20 * number, 20 * number + 20)).raise_for_status()
    assert inviter.status()["upload"] == {"chunks": [0, 1, 2], "records": 60, "sealed": False}
    joiner.call("PUT", "/chunks/0", json=rest.as_json(right)).raise_for_status()
    joiner.put(0, right).raise_for_status()  # the same records in the other form are the same chunk
    assert inviter.seal(3, 60).json()["state"] == "uploading"
    assert joiner.seal(1, 40).json()["partner_sealed"]

    expected = rest.planted_pairs(left, right)
    assert inviter.pairs() == inviter.pairs(limit=7) == inviter.pairs(limit=20) == expected
    assert joiner.pairs() == sorted((b, a) for a, b in expected)
    assert inviter.call("GET", "/pairs", params={"offset": 10**30}).json() == {"pairs": [], "next_offset": None}
    pages = (inviter.call("GET", "/pairs", PACKED, params={"offset": at, "limit": 1}) for at in (0, len(expected) - 1))
    assert [page.content for page in pages] == [
        b"PVLP\0\1\0\1" + bytes.fromhex("".join(expected[0])),
        b"PVLP\0\1\0\0" + bytes.fromhex("".join(expected[-1])),
    ]
    assert inviter.seal(3, 60).json()["outcome"].items() >= {"threshold": 0.8, "basis": "terms"}.items()


def test_ties_go_to_the_record_uploaded_first(server):
    left, right = rest.records(5, seed=1), rest.records(1, seed=2)
    left.filters[1:] = right.filters[0]
    inviter, _ = rest.submit(server, left, right, pairs="one-to-one")
    assert inviter.pairs() == [(rest.hexes(left.refs)[1], rest.hexes(right.refs)[0])]


def test_no_match_is_an_empty_result(server):
    inviter, joiner = rest.submit(server, rest.records(5, seed=1), rest.records(5, seed=2))
    assert inviter.pairs() == joiner.pairs() == []


def test_an_owner_sees_nothing_of_the_partners_chunks(server):
    inviter, joiner = rest.project(server)
    before = inviter.status()
    joiner.put(0, rest.records(37)).raise_for_status()
    assert inviter.status() == before


def test_the_handshake_is_relayed_and_opens_the_uploads(any_server):
    inviter, invited = rest.invite(any_server, filters="pivotlink")
    inviter.call("PUT", "/handshake/key-share", json=rest.KEY_SHARE).raise_for_status()
    assert inviter.call("GET", "/handshake").json() == {"key_share": None, "confirmation": None}
    joiner = rest.join(invited)
    assert rest.refusal(inviter.call("PUT", "/handshake/confirmation", json=rest.CONFIRMATION)) == "out-of-order"

    other_share = rest.KEY_SHARE | {"tag": "f" * 64}
    for _ in range(2):
        joiner.call("PUT", "/handshake/key-share", json=other_share).raise_for_status()
        joiner.call("PUT", "/handshake/confirmation", json=rest.CONFIRMATION).raise_for_status()
    assert rest.refusal(joiner.call("PUT", "/handshake/key-share", json=rest.KEY_SHARE)) == "conflict"
    other = rest.CONFIRMATION | {"key": "f" * 64}
    assert rest.refusal(joiner.call("PUT", "/handshake/confirmation", json=other)) == "conflict"
    assert inviter.call("GET", "/handshake").json() == {"key_share": other_share, "confirmation": rest.CONFIRMATION}
    assert rest.refusal(joiner.put(0, rest.records(1))) == "out-of-order"

    inviter.call("PUT", "/handshake/confirmation", json=other).raise_for_status()
    assert joiner.status()["state"] == "uploading"


def test_racing_calls_have_one_winner(any_server):
    inviter, invited = rest.invite(any_server)
    with ThreadPoolExecutor(6) as pool:
        joins = list(pool.map(lambda _: invited.call("POST", "/join").status_code, range(6)))
        puts = list(pool.map(lambda number: inviter.put(number, rest.records(9)).status_code, range(6)))
    assert sorted(joins) == [200] + 5 * [409]
    assert sorted(puts) == [204] + 5 * [422]


def test_two_seals_at_once_queue_the_job(any_server):
    left, right = rest.two_sides()
    for _ in range(3):
        owners = rest.project(any_server)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(rest.Owner.upload, owners, (left, right)))
        assert owners[0].pairs() == rest.planted_pairs(left, right)


@pytest.mark.skipif(not shutil.which("curl"), reason="the walk-through needs curl")
@pytest.mark.parametrize("name", ["rest.md", "rest-studies.md"])
def test_the_documented_walk_through_prints_what_it_says(server, tmp_path, name):
    page = (ROOT / "docs" / name).read_text()
    walk = page.partition("## Walk-through")[2].partition("\n## ")[0]
    script, shown = ("".join(re.findall(rf"```{kind}\n(.*?)```", walk, re.DOTALL)) for kind in ("sh", "text"))
    settings = {"SERVER": server.url, "PIVOTLINK_API_KEY": server.api_key, "no_proxy": "*"}
    run = subprocess.run(
        ["sh", "-eu", "-c", script],
        cwd=tmp_path,
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (run.returncode, run.stdout) == (0, shown), run.stderr
