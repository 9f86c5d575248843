import hmac
import json

import polars as pl
import pytest

from data_owner import MismatchError
from data_owner.project import keys as keys
from data_owner.project.pseudonyms import make_refs
from protocol.messages import Confirmation, KeyShare, Role
from tests import ROOT

VECTORS = ROOT / "docs/vectors"
AGREED = json.loads((VECTORS / "key-agreement.json").read_text())
PROJECT, MASTER = AGREED["project_id"], bytes.fromhex(AGREED["master"])


def exchange(role, project_id=PROJECT):
    return keys.Exchange(project_id, role, bytes.fromhex(AGREED["secret"]), bytes.fromhex(AGREED[role]["private_key"]))


@pytest.mark.parametrize("role", Role)
def test_the_key_agreement_gives_the_published_vectors(role):
    assert exchange(role).share() == KeyShare(**AGREED[role]["key_share"])
    assert exchange(role).master(KeyShare(**AGREED[role.partner]["key_share"])) == MASTER
    confirmation = keys.confirmation(
        MASTER, PROJECT, role, AGREED["agreement"], bytes.fromhex(AGREED["encoder_digest"])
    )
    assert confirmation == Confirmation(**AGREED[role]["confirmation"])
    assert keys.fingerprint(MASTER, PROJECT) == AGREED["fingerprint"]


def test_a_share_counts_in_its_own_project_only():
    with pytest.raises(MismatchError, match="not made with this invitation"):
        exchange(Role.INVITER).master(exchange(Role.JOINER, "f" * 32).share())


def test_a_public_key_that_would_force_the_secret_is_refused():
    with pytest.raises(MismatchError, match="is unusable"):
        exchange(Role.INVITER).master(KeyShare(**AGREED["joiner_share_to_refuse"]))


def test_refs_give_the_published_vectors():
    vectors = json.loads((VECTORS / "refs.json").read_text(encoding="utf-8"))
    refs = make_refs(pl.Series(list(vectors["refs"])), bytes.fromhex(vectors["ref_key"]))
    assert refs.bin.encode("hex").to_list() == list(vectors["refs"].values())


def test_refs_in_batches_equal_plain_hmac():
    ids = [f"é{number}" for number in range(70_000)]
    expected = [hmac.digest(MASTER, local_id.encode(), "sha256")[:16] for local_id in ids]
    assert make_refs(pl.Series(ids), MASTER).to_list() == expected
