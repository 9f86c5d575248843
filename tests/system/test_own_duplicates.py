"""Which of an owner's IDs share a key is settled at home, in every encoding, against a real linkage unit."""

import polars as pl
import pytest

from tests.system.test_match_keys import FIELDS, PEOPLE, link_in_turn
from tests.system.test_match_keys_studies import again, keys_of

pytestmark = pytest.mark.parametrize("profile", ["match-keys", "filters"])
OURS = PEOPLE[:150]


def begin(owners, profile, ours, theirs):
    ours.write_csv(owners.inviter.file)
    theirs.write_csv(owners.joiner.file)
    owners.meet(schema={"encoding": {"profile": profile}, "fields": FIELDS}, standing=True, result="keys")
    link_in_turn(owners)


def sharing(keys):
    groups = ({one for one in keys if keys[one] == key} for key in set(keys.values()))
    return sorted(sorted(group) for group in groups if len(group) > 1)


def test_the_ids_that_share_a_key_are_the_same_whatever_the_other_owner_holds(owners, profile):
    # These may be twins, but each is close enough to be linked to the other owner's record.
    doubtful = OURS[10:30].with_columns(
        id="T" + pl.col("id"), given_name=pl.col("given_name") + "a", health_no=pl.col("health_no") + "1"
    )
    begin(owners, profile, pl.concat([OURS, again(OURS[:5]), doubtful]), PEOPLE[200:350])
    owner, other = owners
    owner.link(file=again(OURS[5:10]))
    expected = [[f"DR{at}", f"R{at}"] for at in range(10)]
    assert sharing(keys_of(owner)) == expected

    other.link(file=OURS[:40])
    owner.link(file=None)
    assert sharing(keys_of(owner)) == expected
    assert all(keys_of(owner)[f"DR{at}"] == keys_of(other)[f"R{at}"] for at in range(10))


def test_duplicates_who_are_dropped_and_come_back_get_their_key_back(owners, profile):
    begin(owners, profile, OURS.with_columns(health_no=None), PEOPLE[1:151])
    owner, whole = owners.inviter, pl.concat([OURS.with_columns(health_no=pl.lit(None, pl.String)), again(OURS[:2])])
    owner.link(file=whole)
    before = keys_of(owner)
    assert sharing(before) == [["DR0", "R0"], ["DR1", "R1"]]
    for staying in whole[2:], whole[2:-2]:
        owner.link(file=staying, replace=True, yes=True)
        owner.link(file=whole, replace=True, yes=True)
        assert keys_of(owner) == before
