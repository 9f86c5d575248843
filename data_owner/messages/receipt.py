"""The words of a receipt: a home's account of its project, as a plain page for a data protection officer."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain

from data_owner.messages.deliveries import delivery_words
from data_owner.messages.encodings import Line, encoding_words
from data_owner.messages.errors import printable
from data_owner.messages.terms import changes_of, who_learns_what
from protocol.amendments import Amendment
from protocol.schema import Schema
from protocol.terms import Delivery, Pairing, Terms

_WIDTH = 100  # which prints on a page
_LABEL_WIDTH = 18


@dataclass(frozen=True, kw_only=True)
class SubmissionEntry:
    """One submission. Some homes have kept no `sealed_at`, and only a `source_digest` in place of the file's hash."""

    number: int
    is_sealed: bool = True
    sealed_at: datetime | None
    rows: int
    set_aside: int
    people_sent: int
    people_withdrawn: int = 0
    people_dropped: int = 0
    corrections: int = 0
    corrections_taken_back: int = 0
    undoes: int | None = None
    is_repair: bool = False
    file_name: str | None
    file_sha256: str | None
    source_digest: str | None = None


@dataclass(frozen=True, kw_only=True)
class ExportEntry:
    """One export. `unique` counts the people whom its columns single out."""

    written_at: datetime
    recipient: str
    rows: int
    people: int
    unique: int
    columns: Sequence[str]
    disclosed: Sequence[str]
    check_code: str
    run: int
    file_name: str | None
    file_sha256: str | None


@dataclass(frozen=True, kw_only=True)
class AmendmentEntry:
    """One amendment. One from before the home was invited has no `noted_at`."""

    amendment: Amendment
    digest: str
    accepted_by: Sequence[str]
    noted_at: datetime | None
    is_lost: bool


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """All that a receipt tells, which is no key, token or ID.

    `is_sealed` may hold with no `submissions`, if another copy of the home has sealed one. `threshold` is that of
    the pairs, once they are fetched. `ending` says how the owner is ending its part, if it is.
    """

    project_id: str
    owner: str
    purpose: str | None
    server: str
    terms: Terms
    schema: Schema | None
    fingerprint: str | None
    is_sealed: bool
    submissions: Sequence[SubmissionEntry]
    exports: Sequence[ExportEntry]
    threshold: float | None
    ending: str | None
    amendments: Sequence[AmendmentEntry] = ()

    @property
    def is_study(self) -> bool:
        return self.terms.result is Delivery.KEYS

    def as_text(self) -> str:
        """The page, dated now."""
        sections = {
            "The project": _project(self),
            "The terms": chain(_runs(self.terms), encoding_words(self.terms).receipt_terms()),
            **({"Amendments": _amendments(self.amendments)} if self.amendments else {}),
            "What this owner sent": _submissions(self),
            **({"What this owner exported": _exports(self.exports)} if self.is_study else {}),
            "What is erased, and when": chain(_erasure_at_the_unit(self), _erasure_at_home(self)),
            "Who can learn what": who_learns_what(self.terms),
        }
        heading = (
            f"Pivotlink receipt, made {_time(datetime.now(UTC))}\n"
            "This is one owner's own record. It is not signed, and the linkage unit keeps an audit trail of its own."
        )
        return "\n\n".join([heading, *(_section(*section) for section in sections.items())]) + "\n"


def _section(title: str, lines: Iterable[Line]) -> str:
    """Text that others wrote stays to the right of the labels, where it cannot pass for a line of ours."""
    paragraphs = (
        textwrap.fill(
            printable(text),
            _WIDTH,
            initial_indent=f"{label and label + ': ':<{_LABEL_WIDTH}}",
            subsequent_indent=" " * _LABEL_WIDTH,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for label, text in lines
    )
    return "\n".join([title, "-" * len(title), *paragraphs])


def _project(receipt: Receipt) -> Iterator[Line]:
    names, schema = receipt.terms.names, receipt.schema
    yield "Project", receipt.project_id
    yield "This owner", receipt.owner
    if receipt.terms.parties:
        yield "Parties", f"{names[0]} (who invited the others)"
        removed = {name for entry in receipt.amendments if not entry.is_lost for name in entry.amendment.remove}
        yield from (("", name + " (removed)" * (name in removed)) for name in names[1:])
    else:
        yield "Parties", "an inviter and a joiner, whom the terms do not name"
    yield "Purpose", receipt.purpose or "none was stated"
    yield "Linkage unit", receipt.server
    if schema:
        kinds = {name: field.kind + ", required" * field.required for name, field in schema.fields.items()}
        yield "Fields", ", ".join(f"{name} ({kind})" for name, kind in kinds.items())
        yield from (("Gold field", f"{name}, which only measures the links") for name in schema.gold)
        encoding = schema.encoding
        hardenings = (", folded" if encoding.fold else "") + (f", salted by {encoding.salt}" if encoding.salt else "")
        yield "Encoding", f"version {schema.version}, {encoding.profile} profile{hardenings}"
        yield "Fingerprint", receipt.fingerprint or "none: the key was not agreed"
    else:
        yield "Fields", "not known here: the owners made their filters elsewhere"
        yield "Fingerprint", "none: the owners agreed on their key elsewhere"
    if receipt.ending:
        yield "Ended", receipt.ending


def _runs(terms: Terms) -> Iterator[Line]:
    if terms.result is Delivery.KEYS:
        yield (
            "Result",
            "a random person key for each of an owner's people, linked or not"
            + ", with its certainty" * terms.probabilities,
        )
    else:
        pairing = "one-to-one" if terms.pairs is Pairing.ONE_TO_ONE else "where a person may have several"
        grades = ", with grades" * terms.grades + " and probabilities" * terms.probabilities
        yield "Result", f"each owner's linked pairs, {pairing}{grades}"
    if terms.standing:
        yield "Runs", f"standing, for {terms.keep_days:,} days"
        yield "", f"at most {terms.max_submissions:,} submissions of records from each owner"
    else:
        yield "Runs", "one, on one submission from each owner"


def _amendments(entries: Sequence[AmendmentEntry]) -> Iterator[Line]:
    for entry in entries:
        accepted = (
            f"accepted by {', '.join(entry.accepted_by)}" if entry.accepted_by else "no other owner had to accept"
        )
        yield f"Amendment {entry.amendment.number}", f"proposed by {entry.amendment.by}; {accepted}"
        yield from (("", change) for change in changes_of(entry.amendment))
        yield "", f"seen in effect {_time(entry.noted_at)}" if entry.noted_at else "from before this home was invited"
        if entry.is_lost:
            yield "", "no longer in effect, since the linkage unit has lost it"
        yield "", f"SHA-256: {entry.digest}"


def _submissions(receipt: Receipt) -> Iterator[Line]:
    if not (receipt.submissions or receipt.is_study):
        yield "Submission", "sealed from another copy of this home" if receipt.is_sealed else "nothing was sealed"
        return
    if not receipt.submissions:
        yield "Submissions", "none was sealed"
    undone_by = {entry.undoes: entry.number for entry in receipt.submissions if entry.undoes}
    for entry in receipt.submissions:
        yield f"Submission {entry.number}", _sealing(entry)
        if entry.undoes:
            yield "", f"an undo, which took back submission {entry.undoes}"
            continue
        if entry.number in undone_by:
            yield "", f"taken back by submission {undone_by[entry.number]}, but for any withdrawals"
        if entry.is_repair:
            yield "", "a repair, after this home or the linkage unit was restored from a backup"
        if entry.corrections or entry.corrections_taken_back:
            yield "", f"corrections recorded: {entry.corrections:,}; taken back: {entry.corrections_taken_back:,}"
        elif entry.rows or entry.file_name:
            yield "", f"rows read: {entry.rows:,}; rows set aside: {entry.set_aside:,}"
        withdrawals = f"; people withdrawn: {entry.people_withdrawn:,}" if receipt.is_study else ""
        drops = f"; people dropped: {entry.people_dropped:,}" if entry.people_dropped else ""
        yield "", f"people sent: {entry.people_sent:,}{withdrawals}{drops}"
        yield from _file(entry.file_name, entry.file_sha256)
        if entry.source_digest and not entry.file_sha256 and (entry.rows or not receipt.is_study):
            yield "", f"digest of the records and their reading options: {entry.source_digest}"
    if receipt.is_study:
        withdrawn = sum(entry.people_withdrawn for entry in receipt.submissions)
        yield "Withdrawals", f"{_people(withdrawn)} in all"
        if dropped := sum(entry.people_dropped for entry in receipt.submissions if entry.number not in undone_by):
            yield "Dropped", f"{_people(dropped)} in all, who did not opt out but were missing from a replacing file"
    else:
        yield "Withdrawals", "none: a project of pairs can only be deleted as a whole"
    if receipt.threshold is not None:
        scale = encoding_words(receipt.terms).threshold_scale
        yield "Result", f"fetched; the threshold was {receipt.threshold:g}{scale}"


def _people(count: int) -> str:
    return f"{count:,} {'person' if count == 1 else 'people'}"


def _sealing(entry: SubmissionEntry) -> str:
    if not entry.is_sealed:
        return "begun, and not known to be sealed"
    return f"sealed {_time(entry.sealed_at)}" if entry.sealed_at else "sealed; the time was not kept"


def _exports(exports: Sequence[ExportEntry]) -> Iterator[Line]:
    if not exports:
        yield "Exports", "none"
    for number, entry in enumerate(exports, 1):
        yield f"Export {number}", f"written {_time(entry.written_at)}, for {entry.recipient}"
        yield "", f"rows: {entry.rows:,}; people: {entry.people:,}; unique on the columns: {entry.unique:,}"
        yield "", f"columns: {', '.join(entry.columns)}"
        if entry.disclosed:
            yield "", f"given though they may identify people: {', '.join(entry.disclosed)}"
        yield "", f"check code {entry.check_code}, with the keys of run {entry.run}"
        yield from _file(entry.file_name, entry.file_sha256)


def _file(name: str | None, sha256: str | None) -> Iterator[Line]:
    if name:
        yield "", f"file: {name}"
    if sha256:
        yield "", f"SHA-256: {sha256}"


def _erasure_at_the_unit(receipt: Receipt) -> Iterator[Line]:
    terms = receipt.terms
    if terms.keep_days:
        # The home does not know when the study was created, but that was before its own first submission.
        last = [entry.sealed_at + timedelta(terms.keep_days) for entry in receipt.submissions[:1] if entry.sealed_at]
        bound = "".join(f", which is no later than {day.astimezone(UTC):%Y-%m-%d}" for day in last)
        text = (
            "It erases a person's encodings and links when their owner withdraws them, and all of an owner's when "
            f"that owner leaves. It erases the whole study {terms.keep_days:,} days after its creation{bound}."
        )
    else:
        ended = delivery_words(terms).ended_when
        text = (
            f"It erases the encodings when the run ends. It erases the results and the project when {ended}, or "
            "when it expires. The operator sets that time: by default, 30 days after the run or the last step."
        )
    yield "Linkage unit", text
    if terms.standing:
        kept = (
            "Of a dropped person it keeps the person key. It also keeps two things that it cannot decrypt: what this "
            "owner's last file replaced, for an undo, and the owner's register of hashed IDs, for a restore. It "
            "keeps the refs and keys of the people whom a correction has parted."
        )
        yield "", kept
    yield "", "Its audit trail is never erased. Its operator's backups are beyond these rules."


def _erasure_at_home(receipt: Receipt) -> Iterator[Line]:
    terms = receipt.terms
    kept = "until the owner deletes it" if terms.standing else "until its submission is sealed"
    result = delivery_words(terms).kept_in_the_home
    yield "This owner", f"Its home keeps the keys of the encoding {kept}. {result} stay until the home is deleted."
    if receipt.is_study:
        traces = "keyed hashes and sketches of each row's linkage fields, from which whoever has it can recover them"
        yield "", f"To check exports, the home has {traces}."
    if terms.standing:
        held = (
            "The home also has each row's encodings and person value, as they are and as they were before the last "
            "file. Of a withdrawn or dropped person, it and the register keep a sketch and keyed hashes of the IDs and "
            "the person value, by which later files know them."
        )
        yield "", held
        if encodings := encoding_words(terms).kept_for_top_ups:
            yield "", encodings
    yield "", "Files that it has written or passed on are for their holders to erase."


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
