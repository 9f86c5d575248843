"""All that an owner is told that depends on the form of the result: matched pairs, or a study's person keys."""

from dataclasses import dataclass

from protocol.terms import Delivery, Terms


@dataclass(frozen=True, kw_only=True)
class DeliveryWords:
    """The words for one form of result."""

    # The result
    file_name: str  # in the commands that are suggested
    you_get: str
    about_the_result: str
    about_the_report: str
    how_to_join: str

    # Ending one's part
    ending: str
    how_to_end: str
    lost_by_ending: tuple[str, ...]
    ended_when: str
    kept_in_the_home: str

    # What each owner learns
    owner_learns: str
    owner_is_not_given: str


_WORDS = {
    Delivery.PAIRS: DeliveryWords(
        file_name="matches.csv",
        you_get="The IDs of your people who are also in the other file.",
        about_the_result="Your linked IDs, with the pseudonyms that you and your partner share.",
        about_the_report="How good the links are, group by group.",
        how_to_join="To put your data beside your partner's, join your ref to their partner_ref. Your ref and their "
        "ref are never equal.",
        ending="Delete the project",
        how_to_end="delete the project",
        lost_by_ending=(
            "The linkage unit erases the project for both of you. If your partner has not got its result yet, it never "
            "will.",
            "The project's folder, with your result and report, is erased from this computer.",
        ),
        ended_when="either owner deletes it",
        kept_in_the_home="The linked IDs",
        owner_learns="It learns the fields, which of its own people the other owner holds, the other's pseudonyms for "
        "them, the threshold, and the estimated share of false links. By sending invented records, it can test for "
        "given people.",
        owner_is_not_given="the other's IDs, encodings, count or unlinked people",
    ),
    Delivery.KEYS: DeliveryWords(
        file_name="keys.csv",
        you_get="A random person key for every row. You are not told who was matched.",
        about_the_result="Each ID with its person key. Keep it to yourself: a researcher gets an export.",
        about_the_report="How good the links are.",
        how_to_join="Do not give person keys to a partner or a researcher. Each owner makes an export, and the "
        "researcher joins those.",
        ending="Leave the study",
        how_to_end="leave the study",
        lost_by_ending=(
            "The linkage unit erases your encodings, links and person keys. The others carry on, and you cannot join "
            "again.",
            "The project's folder is erased from this computer, with your result, so you can make no more exports.",
        ),
        ended_when="its last owner leaves",
        kept_in_the_home="The IDs with their person keys, and the secret for exports,",
        owner_learns="It learns the purpose, the fields, a person key for each of its own people, which of its own "
        "people are taken for one, who has joined, sent or left, and the estimated share of false links. A person key "
        "does not show whether another owner holds that person. Owners who compare theirs learn whom they share.",
        owner_is_not_given="another owner's IDs, encodings or counts",
    ),
}


# Every column that a result can have.
COLUMNS = {
    "id": "Your own ID, as your file has it.",
    "ref": "A pseudonym of your person. Your partner's result has it as partner_ref.",
    "partner_ref": "The pseudonym of the same person in your partner's file. Their result has it as ref.",
    "grade": "Whether the link is sure or doubtful.",
    "probability": "The chance that the link is right, from 0 to 1.",
    "differs": "The fields in which the two records disagree. It is blank with Bloom filters.",
    "person": "The person key: a random number that the study gives to one person, whichever owners have them.",
    "certainty": "The chance that the person key is right, from 0 to 1. It is blank with Bloom filters.",
}


def delivery_words(terms: Terms) -> DeliveryWords:
    """The words for a project's form of result."""
    return _WORDS[terms.result]
