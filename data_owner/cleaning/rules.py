"""What differs between the versions of cleaning. The rest of this package reads these rules, and never a version."""

from collections.abc import Mapping
from dataclasses import dataclass

from data_owner.columns.headers import Attribute
from data_owner.columns.vocabulary import CATEGORY_SYNONYMS, MONTH_SYNONYMS, SEX_SYNONYMS, YES_AND_NO_SYNONYMS


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The switches of one version. Each comment says what happens if the switch is on, and then if it is off."""

    # `Dr Anne-Marie` is `anne marie`, or `drannemarie`.
    names_as_words: bool
    # The spellings that any category knows, and those that a category or a code with some attribute knows instead.
    category_synonyms: Mapping[str, str]
    attribute_synonyms: Mapping[Attribute, Mapping[str, str]]
    # `1950-03` is 19500300, or unreadable.
    partial_dates: bool
    # Day numbers count from the origin that the owner names or the column shows, or always from Excel's.
    any_origin: bool
    # A column of times such as `23:00:00Z` may be read as the next day, or a time is always cut off.
    local_midnight: bool
    # John Doe, 1900-01-01 and implausibly frequent values are missing, or are values like any other.
    placeholders: bool
    # The span of years, birthdays on 1 January and other scripts are reported and impossible dates may stop, or not.
    reviews_values: bool
    # The parts of an address are one telling value and a year of birth is none, or each field but a category is one.
    tells_by_attribute: bool

    @property
    def needs_sample(self) -> bool:
        """Whether any of these rules looks at a sample of the file's rows."""
        return self.partial_dates or self.any_origin or self.local_midnight or self.placeholders or self.reviews_values


# By the `version` of a schema.
RULES = {
    1: Rules(
        names_as_words=False,
        category_synonyms=CATEGORY_SYNONYMS,
        attribute_synonyms={},
        partial_dates=False,
        any_origin=False,
        local_midnight=False,
        placeholders=False,
        reviews_values=False,
        tells_by_attribute=False,
    ),
    2: Rules(
        names_as_words=True,
        category_synonyms=YES_AND_NO_SYNONYMS,
        attribute_synonyms={Attribute.SEX: SEX_SYNONYMS, Attribute.BIRTH_MONTH: MONTH_SYNONYMS},
        partial_dates=True,
        any_origin=True,
        local_midnight=True,
        placeholders=True,
        reviews_values=True,
        tells_by_attribute=True,
    ),
}
