import json

import pytest

from data_owner.project import keys
from data_owner.project.keys import Exchange, confirmation
from protocol.messages import KeyShare, Role
from protocol.studies import WrappedKey
from tests import ROOT
from tests.data_owner.project import study_reference

STUDY = json.loads((ROOT / "docs/vectors/study-key.json").read_text(encoding="utf-8"))
PROJECT, AGREEMENT, KEY = STUDY["project_id"], STUDY["agreement"], bytes.fromhex(STUDY["study_key"])
NAMES = json.loads(AGREEMENT)["terms"]["parties"]


def test_the_plain_reference_gives_the_published_vectors():
    assert study_reference.from_the_key(STUDY).items() <= STUDY.items()
    for position, partner in enumerate(STUDY["partners"], 1):
        assert study_reference.exchange(STUDY, position, partner).items() <= partner.items()


@pytest.mark.parametrize("position", [1, 2])
@pytest.mark.parametrize("role", Role)
def test_each_exchange_gives_the_published_vectors(position, role):
    given = STUDY["partners"][position - 1]
    bound = keys.exchange_id(PROJECT, position, given["name"], AGREEMENT)
    exchange = Exchange(bound, role, bytes.fromhex(given["secret"]), bytes.fromhex(given["private"][role]))
    assert exchange.share().model_dump() == given["key_share"][role]
    pairwise_key = exchange.master(KeyShare(**given["key_share"][role.partner]))
    confirmed = confirmation(pairwise_key, bound, role, AGREEMENT, bytes.fromhex(given["encoder_digest"]))
    assert confirmed.model_dump() == given["confirmation"][role]
    assert keys.wrap(KEY, pairwise_key, bound).wrapped == given["wrapped"]
    assert keys.unwrap(WrappedKey(wrapped=given["wrapped"]), pairwise_key, bound) == KEY


def test_the_fingerprint_covers_the_key_and_the_list():
    assert keys.export_key(KEY, PROJECT).hex() == STUDY["export_key"]
    assert keys.study_fingerprint(KEY, PROJECT, NAMES, AGREEMENT) == STUDY["fingerprint"]
    for key, names in ((KEY[::-1], NAMES), (KEY, NAMES[::-1]), (KEY, [*NAMES, "Another"])):
        assert keys.study_fingerprint(key, PROJECT, names, AGREEMENT) != STUDY["fingerprint"]
