import pytest

from protocol.errors import InputError
from protocol.names import refuse_unfit, spelt_as_in
from protocol.terms import Terms


def test_names_in_any_script_are_fit_and_told_apart():
    names = (
        "Hôpital d’Ørsted",
        "山西医院",
        "陕西医院",
        "सफदरजंग अस्पताल",
        "Больница 1",
        "Больница 2",
        "R+D (B&C) S.p.A.",
    )
    refuse_unfit(names)
    assert Terms(filter_bits=8, result="keys", parties=names).names == names


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *((name, "could be mistaken for") for name in ("ST MARYS", "St. Mary's", "St Märy’s", "St \u041cary’s")),
        *((name, "could be mistaken for") for name in ("St Mary’s\u3164", "St Mary’s\ufe0f", "ＳＴ Mary’s", "Site l")),
        *((name, "only letters") for name in ("a/b", "a\\b", "a:b", 'a"b', "a\u202eb", "a\nb", "a*")),
        *((name, "reserved") for name in ("Con", "nul.txt", "aux .x", "COM¹", "Operator")),
        ("St Mary’s", "is taken"),
        ("north, south", "no comma"),
        ("-north", "begin with"),
        ("0perator", "does not read as"),
        ("x" * 61, "from 1 to 60"),
    ],
)
def test_a_name_that_would_mislead_or_is_no_file_s_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        refuse_unfit([name], taken=["St Mary’s", "Site 1"])


def test_a_name_that_only_looks_alike_never_stands_for_a_member():
    assert spelt_as_in(["Site 12", "Lille"], "Site 1.2") == "Site 1.2"
