"""All that an owner is told that depends on the encoding. A further encoding is one more class, in `ENCODINGS`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from protocol.schema import Profile
from protocol.terms import EncodingName, Method, Terms

Line = tuple[str, str]  # a label, and what there is to say of it. Without a label, it goes on from the line before


class EncodingWords(ABC):
    """The words for one encoding under a project's terms. Where they are empty, there is nothing to say."""

    # When the encoding is chosen, in the page
    title: ClassVar[str]
    profiles: ClassVar[tuple[Profile, ...]]  # those of a schema that give this encoding. The page offers the first
    when_to_choose: ClassVar[str]
    in_plain_words: ClassVar[str]  # what the linkage unit can learn. In the page, a key is always a person key
    faster_search: ClassVar[str] = ""  # what `lsh` is for, if the encoding has it

    # Before an owner invites or joins
    sent_as: ClassVar[str]  # and what the linkage unit can do with that
    needs_trust: ClassVar[bool] = False  # which makes that a warning

    # Among the terms
    description: ClassVar[str]
    variants_seen: ClassVar[str]
    top_ups: ClassVar[str] = ""
    differs_shows: ClassVar[str]  # a sentence on that column of a result

    # After a run
    threshold_scale: ClassVar[str] = ""
    why_no_estimate: ClassVar[str]
    people_of_a_top_up: ClassVar[str]  # what its count of people counts

    # In the receipt
    hidden_of_the_fields: ClassVar[str]
    without_the_key: ClassVar[str]  # whom a linkage unit could name
    owner_learns: ClassVar[str] = ""
    kept_for_top_ups: ClassVar[str] = ""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms

    @abstractmethod
    def threshold(self) -> str:
        """How the threshold is to be set."""

    @abstractmethod
    def method(self) -> str:
        """How the linkage unit searches."""

    def calibration(self) -> str:
        """The figures about the encoding that the linkage unit is told."""
        return ""

    @abstractmethod
    def score(self, value: float) -> str:
        """A score or a threshold, with its measure."""

    @abstractmethod
    def receipt_terms(self) -> Iterator[Line]:
        """The terms, as briefly as a receipt has them."""

    @abstractmethod
    def unit_learns(self) -> Iterator[str]:
        """What the linkage unit learns of any project, in sentences."""

    @abstractmethod
    def unit_also_learns(self) -> Iterator[str]:
        """What it learns through the optional terms that this project has."""


class FilterWords(EncodingWords):
    """Bloom filters, whether Pivotlink or another program has made them."""

    title = "Weaker privacy: Bloom filters"
    profiles = (Profile.FILTERS, Profile.PAPER)
    when_to_choose = (
        "Only for a linkage unit that you would trust with the names. With a list of the same population, it could "
        "work out who most of your people are."
    )
    in_plain_words = (
        "The linkage unit is sent Bloom filters: scrambled patterns that are alike if the people are alike. It learns "
        "how many people you send, and which are linked. With a list of the same population, it could work out who "
        "most of them are. Go on only if you would trust it with the names themselves."
    )
    faster_search = "For files of a million people or more. It may miss about 1 link in 200."
    sent_as = (
        "People are sent as Bloom filters, so the linkage unit can compare every pair, and could re-identify them. "
        "With a list of the same population, our own attack names most people from filters without the secret. Go on "
        "only if you would trust this linkage unit with the names themselves."
    )
    needs_trust = True
    description = (
        "Bloom filters, from which the linkage unit could name most people without the secret. They are only for a "
        "unit that you would trust with the names"
    )
    variants_seen = (
        "The linkage unit sees how many each person has and how alike they are. Each is one more try at a match"
    )
    differs_shows = "Filters do not show which fields differ, so the column `differs` is blank."
    why_no_estimate = "the terms fix the threshold, or the links are too few"
    people_of_a_top_up = "sent"
    hidden_of_the_fields = "the fields"
    without_the_key = "A linkage unit with a list of the same population could name most people without the secret."

    def threshold(self) -> str:
        terms = self._terms
        if terms.threshold == "auto":
            return f"auto: chosen from the data, and no lower than {terms.measure.title()} {terms.floor}"
        return f"{terms.measure.title()} {terms.threshold} or more"

    def method(self) -> str:
        terms = self._terms
        return f"lsh: aims to find {terms.recall:.2%} of the pairs" if terms.method is Method.LSH else terms.method

    def calibration(self) -> str:
        if not (figures := self._terms.calibration):
            return "none"
        return (
            f"to allow for blanks and common values, the linkage unit is told that a complete record sets about "
            f"{figures.complete_bits} bits, that a household shares {figures.household_share:.0%} of them, and that "
            f"close relatives differ in {figures.personal_share:.0%}. That hints at the kinds of fields, but at "
            "nobody's values"
        )

    def score(self, value: float) -> str:
        return f"{self._terms.measure.title()} {value:g}"

    def receipt_terms(self) -> Iterator[Line]:
        terms = self._terms
        least = f"chosen from the data, and at least {terms.floor}" if terms.threshold == "auto" else terms.threshold
        search = f"lsh, for {terms.recall:.2%} of the pairs" if terms.method is Method.LSH else f"{terms.method}, exact"
        yield "Threshold", f"{terms.measure.title()} similarity: {least}"
        yield "Search", search
        yield "People", f"at most {terms.max_records:,} from each owner"
        yield "Encodings", f"at most {terms.max_variants} for each person, of {terms.filter_bits:,} bits each"

    def unit_learns(self) -> Iterator[str]:
        yield (
            "It learns the terms, the times and network addresses, how many people each owner sends, their pseudonyms "
            "and encodings, how alike any two encodings are, and which people are linked."
        )

    def unit_also_learns(self) -> Iterator[str]:
        if self._terms.max_variants > 1:
            yield "It sees how many encodings a person has, which shows that their name or address has varied."
        if self._terms.calibration:
            yield "Three figures in the terms hint at the kinds of fields."
        if self._terms.standing:
            yield "It sees which pseudonyms each submission adds, corrects or withdraws, and how much each changed."


class MatchKeyWords(EncodingWords):
    """Match keys: tags that find a few pairs, and sealed comparisons of those pairs."""

    title = "Stronger privacy"
    profiles = (Profile.MATCH_KEYS,)
    when_to_choose = (
        "The right choice for nearly everybody. The linkage unit can compare only the few records that look alike, "
        "and in our own attacks could name hardly more people than by guessing."
    )
    in_plain_words = (
        "The linkage unit is sent scrambled codes, with which it can compare only the few records that look alike. It "
        "learns how many people you send, which are linked, and in which fields they agree, but no name or other "
        "value. In our own attacks it could name hardly more people than by guessing."
    )
    sent_as = (
        "People are sent as match keys, so the linkage unit sees only which few pairs share a tag, and how their "
        "fields agree."
    )
    description = (
        "match keys. The linkage unit is told how much each field is assumed to say, its weight, and whether it is "
        "personal, an identifier or required, but no name or value. It learns your number of people, and how often "
        "different people in your file agree in each way. Of the few pairs that share a tag, it sees which fields are "
        "equal, alike or blank. With 100 links or more, every owner is told roughly how often each field agrees, "
        "and how often it is blank"
    )
    variants_seen = "They share the person's slots, so the linkage unit is not told how many there are"
    differs_shows = (
        "The column `differs` names the fields in which the two records disagree. So an owner can infer that the "
        "other's remaining values are like its own, or blank."
    )
    why_no_estimate = "the links are too few"
    people_of_a_top_up = "sent"
    hidden_of_the_fields = "the fields' names"
    without_the_key = "Without the secret, our own attacks on match keys name hardly more people than a blind guess."
    owner_learns = "With 100 links or more, it learns how often each field agrees or is blank, to the nearest 5%."
    kept_for_top_ups = (
        "The encodings in the home are keyed hashes of each field. They are not sent, and can be decoded."
    )

    _THRESHOLD = "a link must be likelier true than false, judged by how strangers agree in the owners' own files"

    def threshold(self) -> str:
        return f"auto: {self._THRESHOLD}"

    def method(self) -> str:
        return "only people who share a tag are compared"

    def score(self, value: float) -> str:
        return f"a {value:.0%} chance of being true"

    def receipt_terms(self) -> Iterator[Line]:
        terms = self._terms
        yield "Threshold", self._THRESHOLD
        yield "Search", self.method()
        yield "People", f"at most {terms.max_records:,} from each owner"
        yield "Encodings", "a set of match keys for each person, of some thousand bytes"
        yield "Variants", f"at most {terms.max_variants} for each person, which share that set"

    def unit_learns(self) -> Iterator[str]:
        yield (
            "It learns the terms, the times and network addresses, how many people each owner sends, their pseudonyms "
            "and encodings, and how often different people in each owner's file agree in each way. The terms give "
            "each field's assumed entropy and weight, and say which are personal or required, so it can guess what "
            "most fields are."
        )
        yield (
            "No tag repeats within an owner's people, except by chance. Where two owners' people share a tag, it sees "
            "how many they share, and which of their fields are equal, alike or blank. So it learns which are linked, "
            "whose name or address has varied, and who may be a relative or a namesake of whom."
        )

    def unit_also_learns(self) -> Iterator[str]:
        if self._terms.standing:
            yield (
                "It sees which pseudonyms each submission adds, corrects or withdraws, and which fields of a person "
                "were corrected. If a person is sent again just after another has left, it may guess that the two "
                "were duplicates or namesakes."
            )


class MatchKey1Words(MatchKeyWords):
    """Version 1, which only stored projects have: one vector of tags for each person."""

    description = (
        "match keys, 1 KB for each person. The linkage unit is told how much each field is assumed to say, its weight, "
        "and whether it is personal, an identifier or required, but no name or value. It learns your number of people, "
        "what strangers score in your file, and which slots any two owners' people share, and so in which fields they "
        "agree. With 100 links or more, every owner is told roughly how often each field agrees"
    )
    variants_seen = "They take turns at the person's slots, so the linkage unit is not told how many there are"
    top_ups = (
        "a file need hold only the changes, but each sends all your people again. The linkage unit sees which slots "
        "have changed, also for people who only share a value with someone who came or went"
    )
    in_plain_words = (
        "The linkage unit is sent scrambled codes. It learns how many people you send, which are linked, and in which "
        "fields they agree. With a list of the same population, it may recognise some people."
    )
    threshold_scale = " of the highest score"
    people_of_a_top_up = "added or corrected"
    without_the_key = "A linkage unit with a list of the same population may recognise some people without the secret."

    _THRESHOLD = "chosen from what strangers score in the owners' own files"

    def method(self) -> str:
        return "a join of the slots"

    def score(self, value: float) -> str:
        return f"{100 * value:.3g}%{self.threshold_scale}"

    def receipt_terms(self) -> Iterator[Line]:
        terms = self._terms
        yield "Threshold", self._THRESHOLD
        yield "Search", self.method()
        yield "People", f"at most {terms.max_records:,} from each owner"
        yield "Encodings", f"one vector of match keys for each person, of {terms.filter_bytes:,} bytes"
        yield "Variants", f"at most {terms.max_variants} for each person, which share that vector"
        if terms.standing:
            yield "Top-ups", "every submission of records has all of its owner's people again"

    def unit_learns(self) -> Iterator[str]:
        yield (
            "It learns the terms, the times and network addresses, how many people each owner sends, their pseudonyms "
            "and encodings, and a histogram of what strangers score in each owner's file. The terms give each field's "
            "assumed entropy and weight, and say which are personal or required, so it can guess what most fields are."
        )
        yield (
            "No tag repeats within an upload, except by chance. Across uploads, it sees which people share which "
            "slots, and so which are linked, in which fields they agree, and who may be a relative or a namesake of "
            "whom."
        )

    def unit_also_learns(self) -> Iterator[str]:
        if self._terms.standing:
            yield (
                "It sees which pseudonyms each submission adds or withdraws, and which slots of each have changed. "
                "That shows which fields were corrected, and hints at who shares values with a person who came, "
                "changed or went."
            )


ENCODINGS: dict[EncodingName, type[EncodingWords]] = {
    "match-keys": MatchKeyWords,
    "match-keys-1": MatchKey1Words,
    "filters": FilterWords,
}


def encoding_words(terms: Terms) -> EncodingWords:
    """The words for a project's encoding."""
    return ENCODINGS[terms.encoding](terms)


def profile_words(profile: Profile) -> type[EncodingWords]:
    """The words for a schema's encoding, as far as they can be said before there are terms."""
    return next(words for words in ENCODINGS.values() if profile in words.profiles)
