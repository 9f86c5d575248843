"""What an owner is told of a run: how the links were decided, every reason to doubt them, and who was withdrawn."""

from collections.abc import Iterable
from typing import Literal

from data_owner.messages.encodings import encoding_words
from data_owner.messages.errors import Caution
from protocol.messages import Caveat, Measured, Outcome
from protocol.studies import StudyOutcome
from protocol.terms import Terms

_CAVEATS: dict[str, Caution] = {
    Caveat.EQUAL_RECORDS: Caution(
        "Many links are of records that equal others in their own file, so they may have gone to the wrong one.",
        code="links-of-equal-records",
    ),
    Caveat.THIN_RECORDS: Caution(
        "Many links are of records with most of their values missing, where namesakes look like one person. Check the "
        "links of such rows before you use them."
    ),
    Caveat.FEW_FIELDS: Caution(
        "The fields are too few to tell people apart: different people are often equal in all of them. Do not rely on "
        "single links. Link again with more fields, such as the date of birth or the postcode."
    ),
    Caveat.CROWDS: Caution(
        "Some records are like very many others, as stand-ins for unknown people are, and were left unlinked.",
        code="crowds-left-out",
    ),
    Caveat.RELATIVES: Caution(
        "Some pairs look like different members of one household. Those that could be told apart were left unlinked, "
        "which may lose true links, and others may be among the links. It helps if both files have well-filled fields "
        "in which relatives differ: a given name, a date of birth and a health number."
    ),
    Caveat.DIFFERENT_NUMBERS: Caution(
        "Many pairs agree in their names and birth dates, but have wholly different personal numbers, and were left "
        "unlinked. That is right if a person keeps one number for life. If the number can change, as an insurer's "
        'does, those links were lost: link again in a new project, with the kind "text" for that field.',
        code="different-numbers",
    ),
    Caveat.UNLIKE_IDENTIFIERS: Caution(
        "The owners' personal numbers often differ where all else agrees, so they kept nobody apart, and those links "
        "rest on the other fields. The numbers may be of different kinds, such as each hospital's own, or be "
        "written differently.",
        code="unlike-identifiers",
    ),
}
_OTHER_CAVEAT = Caution(
    "The linkage unit has a doubt about the links that your release of Pivotlink cannot explain. Check a sample of "
    "them before you use them, and upgrade Pivotlink to read the reason."
)
# A field that agrees in at most this share of the links was probably misread. Even an address agrees far more often.
_HARDLY_EVER = 0.1
_LOW_PRECISION = 0.95  # a measure that is surely below this is more than typing errors in the numbers explain


def threshold(outcome: Outcome, terms: Terms) -> str:
    """Which threshold was applied, and why."""
    applied = f"The threshold was {encoding_words(terms).score(outcome.threshold)}"
    if outcome.basis == "terms":
        return f"{applied}, as the terms say."
    if outcome.basis == "cautious":
        return f"{applied}, to be cautious: there were too few records to choose one, or to estimate the false links."
    return f"{applied}, chosen from the data." if outcome.basis == "estimated" else f"{applied}."


def estimate(outcome: Outcome | StudyOutcome) -> str:
    """The estimated share of false links, which never stands bare beside a caveat. Empty if there is none."""
    if outcome.false_link_share is None:
        return ""
    doubt = ", but the true share may be much higher" if outcome.caveats else ""
    return f"Estimated share of false links: {small_share(outcome.false_link_share)}{doubt}."


def measured(outcome: Outcome | StudyOutcome) -> list[str]:
    """What a gold field has measured, or why it could not. Only for terms that have one."""
    found = outcome.measured or Measured()
    parts = [
        ("precision", found.precision, "links are of people who have a gold number in both files"),
        ("recall", found.recall, "people have the same gold number in two files"),
    ]
    # A standing study keeps its figures through small changes, and so also the lack of one.
    when = "when it was last tried, " if isinstance(outcome, StudyOutcome) else ""
    return [
        f"Measured {name}: {share.value:.1%} (95% interval {share.low:.1%} to {share.high:.1%})."
        if share
        else f"The {name} was not measured: {when}fewer than 100 {needed}."
        for name, share, needed in parts
    ]


def no_estimate(terms: Terms) -> str:
    """Why a study may have none."""
    return f"There is no estimate of the false links: {encoding_words(terms).why_no_estimate}."


def small_share(share: float) -> str:
    """An estimated share of errors, which is never shown as zero."""
    return "under 0.1%" if share < 0.001 else f"{share:.1%}"


def search(outcome: Outcome | StudyOutcome) -> str:
    """How well an approximate search did. Empty if none was asked for."""
    if isinstance(outcome, StudyOutcome) or not (outcome.exact_search or outcome.recall is not None):
        return ""
    if outcome.exact_search:
        return "The exact search was run, since it was no slower than lsh here."
    return f"On a sample, the search found {outcome.recall:.1%} of the exact search's pairs."


def doubts(outcome: Outcome | StudyOutcome, field_agreement: dict[str, float] | None) -> list[Caution]:
    """The linkage unit's caveats, and the fields that hardly ever agree."""
    found = list(dict.fromkeys(_CAVEATS.get(caveat, _OTHER_CAVEAT) for caveat in outcome.caveats))
    shares = field_agreement or {}
    present = _presence(outcome, shares)
    # Both shares are rounded, so a field that few links have must disagree by a clear margin.
    if rare := [name for name, share in shares.items() if share <= _HARDLY_EVER <= present.get(name, 1) - 3 * share]:
        unless = "" if present else ", unless an owner lacks them or leaves them blank"
        cause = (
            f"These fields hardly ever agree: {', '.join(rare)}. An owner has read a wrong column or codes it "
            f"differently, and links have been lost{unless}."
        )
        found.append(Caution(cause, code="fields-disagree"))
    if outcome.measured and (precision := outcome.measured.precision) and precision.high < _LOW_PRECISION:
        cause = (
            f"In {1 - precision.value:.0%} of the links that could be measured, the gold numbers differ. Either those "
            "links are false, or the numbers are mistyped, of different kinds, or written differently."
        )
        found.append(Caution(cause, code="gold-disagrees"))
    return found


def agreement(outcome: Outcome | StudyOutcome, field_agreement: dict[str, float]) -> str:
    """How often each field agrees, and which are mostly blank."""
    shares = ", ".join(f"{name} {share:.0%}" for name, share in field_agreement.items())
    blank = ", ".join(name for name, share in _presence(outcome, field_agreement).items() if share < 0.5)
    why = f" Blank on one side in most links: {blank}." if blank else ""
    return f"Links in which each field agrees, to the nearest 5%: {shares}.{why}"


def _presence(outcome: Outcome | StudyOutcome, fields: Iterable[str]) -> dict[str, float]:
    return dict(zip(sorted(fields), outcome.field_presence or (), strict=False))  # the layout's order


def withdrawal(people: int, already: int = 0) -> str:
    """What a withdrawal has done. `already` counts those on its list who had been withdrawn before."""
    before = f" Withdrawn before: {already:,}." if already else ""
    return f"People withdrawn: {people:,}.{before} The linkage unit has erased them, and later files leave them out."


def corrections_ahead(recorded: int, taken_back: int) -> str:
    """What a file of corrections will do."""
    cost = "That uses one submission." if recorded or taken_back else "That uses no submission."
    return f"Corrections to record: {recorded:,}. To take back: {taken_back:,}. {cost}"


def corrected(recorded: int, taken_back: int, keys_changed: int) -> str:
    """What a file of corrections has done."""
    done = f"Corrections recorded: {recorded:,}. Taken back: {taken_back:,}."
    if not (recorded or taken_back):
        done = "The corrections are as this file has them already, so nothing was sent and no submission was used."
    return f"{done} IDs whose person key has changed since your last result: {keys_changed:,}."


def behind(side: Literal["home", "unit"]) -> Caution:
    """That one side has been restored from a backup, and lacks what has happened since."""
    if side == "home":
        return Caution(
            "This home is an old copy: the linkage unit has submissions of yours that it knows nothing of.",
            code="out-of-step",
        )
    return Caution(
        "The linkage unit has lost submissions or runs that this home has seen, as after a restore from a backup. It "
        "may hold people who have withdrawn since.",
        code="unit-behind",
    )


def undo_ahead(number: int, file_name: str | None) -> str:
    """What an undo will do."""
    return (
        f"This takes back {_submission(number, file_name)}. The study is matched without it, and people get back the "
        "person keys that they had. The submission stays spent, and nobody who has withdrawn comes back."
    )


def undone(number: int, file_name: str | None) -> str:
    """What an undo has done."""
    return (
        f"You have taken back {_submission(number, file_name)}. Results and exports that any owner has written since "
        "it was sent may have wrong person keys, so tell the other owners."
    )


def _submission(number: int, file_name: str | None) -> str:
    return f"submission {number} ({file_name or 'a data frame'})"


def plan(new: int, corrected: int, dropped: int, unchanged: int) -> str:
    """What a file would do to the owner's people."""
    return f"People in the plan: {new:,} new, {corrected:,} corrected, {dropped:,} dropped and {unchanged:,} unchanged."
