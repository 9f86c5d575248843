import unicodedata

import polars as pl
import pytest

import data_owner
from data_owner.project import home as folder
from data_owner.project import passphrase
from data_owner.project.home import Home
from tests.data_owner.project.test_state import STARTED

TABLE = pl.DataFrame({"id": ["patient-0471"], "person": ["p"]})
NAMES = ("refs", "keys")
SECRETS = [b"patient-0471", b"t" * 32, b"1" * 64, b"2" * 64, b"3" * 64]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home without a passphrase. Keys are cheap to derive here; tests/system has the real cost."""
    monkeypatch.setitem(passphrase._COST, "n", 2)
    Home(tmp_path).save(STARTED)
    for name in NAMES:
        Home(tmp_path).write_table(name, TABLE)
    return tmp_path


def content(home):
    return {path.name: path.read_bytes() for path in home.iterdir() if path.suffix != ".lock"}


def legible(home):
    return [secret for secret in SECRETS if secret in b"".join(content(home).values())]


def assert_whole(home, words):
    opened = Home(home, words)
    assert opened.load() == STARTED
    assert all(opened.read_table(name).equals(TABLE) for name in NAMES)


def test_a_passphrase_covers_the_keys_the_token_and_every_table_and_can_be_changed(home):
    assert legible(home) == SECRETS
    data_owner.set_passphrase("première phrase secrète", home=home)
    Home(home, "première phrase secrète").write_table("later", TABLE)
    assert legible(home) == []
    assert_whole(home, unicodedata.normalize("NFD", "première phrase secrète"))

    data_owner.set_passphrase("a second passphrase", home=home, passphrase="première phrase secrète")
    assert_whole(home, "a second passphrase")
    assert len(content(home)) == 4
    (home / "pivotlink-mine.parquet").write_text("the user's own")
    data_owner.delete(home=home, local=True, passphrase="a second passphrase")
    assert list(content(home)) == ["pivotlink-mine.parquet"]


@pytest.mark.parametrize(("given", "code"), [(None, "no-passphrase"), ("wrong", "wrong-passphrase")])
def test_a_wrong_or_missing_passphrase_changes_nothing(home, given, code):
    data_owner.set_passphrase("the right passphrase", home=home)
    before = content(home)
    for call in (
        lambda **opening: data_owner.set_passphrase("another passphrase", **opening),
        lambda **opening: data_owner.delete(local=True, **opening),
        lambda **opening: data_owner.link(None, **opening),
        lambda **opening: data_owner.check(TABLE, **opening),
        data_owner.status,
    ):
        with pytest.raises(data_owner.InputError, match="passphrase") as caught:
            call(home=home, passphrase=given)
        assert caught.value.code == code
    assert content(home) == before


def test_a_changed_or_swapped_table_is_refused(home):
    data_owner.set_passphrase("the right passphrase", home=home)
    (refs,), (keys,) = (home.glob(f"*-{name}.*") for name in NAMES)
    for altered in (keys.read_bytes(), refs.read_bytes()[:-1], b""):
        refs.write_bytes(altered)
        with pytest.raises(data_owner.InputError, match="missing or damaged"):
            Home(home, "the right passphrase").read_table("refs")


@pytest.mark.parametrize("writes", range(4))
def test_a_change_that_is_cut_short_leaves_the_home_whole(home, monkeypatch, writes):
    """Two tables and the state are written, and then the old tables are erased."""
    replacing, allowed = folder.replacing, iter(range(writes))

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(folder, "replacing", lambda path: stop() if next(allowed, None) is None else replacing(path))
        patch.setattr(Home, "erase_strays", stop)
        with pytest.raises(KeyboardInterrupt):
            data_owner.set_passphrase("the new passphrase", home=home)
    assert Home(home).is_protected == (writes == 3)
    assert_whole(home, "the new passphrase")
    data_owner.set_passphrase("the new passphrase", home=home, passphrase="the new passphrase")
    assert (legible(home), len(content(home))) == ([], 3)


WEAK = [
    "",
    "x",
    "eleven long",
    "a" * 40,
    "ab" * 20,
    "passwordpassword",
    "123456789012",
    "zyxwvutsrqpo",
    f"{'short':20}",
]


@pytest.mark.parametrize("weak", WEAK)
def test_a_weak_passphrase_is_refused_and_changes_nothing(home, weak):
    before = content(home)
    with pytest.raises(data_owner.InputError) as caught:
        data_owner.set_passphrase(weak, home=home)
    assert caught.value.code == "weak-passphrase"
    assert content(home) == before


@pytest.mark.parametrize("words", ["twelve chars", "xkqjvmwpzrtb", "830417592648", "山は高く海は深く空は青いです"])
def test_no_kind_of_character_is_required(home, words):
    data_owner.set_passphrase(words, home=home)
    assert_whole(home, words)


def test_a_home_that_has_a_short_passphrase_opens_and_can_change_it(home, monkeypatch):
    with monkeypatch.context() as release_2:
        release_2.setattr(passphrase, "refuse_if_weak", lambda _: None)
        data_owner.set_passphrase("x", home=home)
    assert_whole(home, "x")
    data_owner.set_passphrase("a much longer one", home=home, passphrase="x")
    assert_whole(home, "a much longer one")
