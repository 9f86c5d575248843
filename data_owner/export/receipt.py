"""A home's account of its project, as a plain page for a data protection officer. It holds no key, token or ID."""

import textwrap
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain

from data_owner.messages.errors import printable
from data_owner.project.invitation import Agreement
from data_owner.project.state import Saved
from protocol.messages import Role
from protocol.terms import Delivery, Method, Origin, Pairing, Terms

# Who can learn what under a project's terms. It is docs/threat-model.md in short, and changes with it.


def who_learns_what(terms: Terms) -> Iterator[tuple[str, str]]:
    """Paragraphs, each with the party that it is about, or with no label where it goes on about the same party."""
    is_study = terms.result is Delivery.KEYS
    yield "Linkage unit", " ".join(_of_match_keys(terms) if terms.match_keys else _of_filters(terms))
    fields = "the fields' names" if terms.match_keys else "the fields"
    yield "", f"It is not given anybody's name, other values or ID, {fields}, the purpose, or the owners' key."
    yield (
        "",
        "Encodings are pseudonymised data, not anonymous data. A linkage unit with a list of the same population may "
        "recognise some people without the key. One that colludes with an owner can decode the encodings.",
    )
    yield "Each owner", " ".join(_in_a_study(terms) if is_study else _in_pairs(terms))
    if terms.match_keys:
        yield "", "With 100 links or more, it learns in what share of them each field agrees, to the nearest 5%."
    if is_study and terms.filters is Origin.PIVOTLINK:
        yield (
            "A recipient",
            "It learns the exported columns, and which rows of the owners' exports are one person. The linkage unit "
            "cannot derive its pseudonyms, and they differ from every other recipient's. Every owner can derive them "
            "for its own people. A recipient may still recognise a person, or a row of another export, by rare values.",
        )
    yield "The network", "With TLS, it learns who calls the linkage unit, when, and roughly how much they send."


def _of_filters(terms: Terms) -> Iterator[str]:
    yield (
        "It learns the terms, the times and network addresses, how many people each owner sends, their pseudonyms and "
        "encodings, how alike any two encodings are, and which people are linked."
    )
    if terms.parties:
        yield "It learns the parties' names."
    if terms.max_variants > 1:
        yield "It sees how many encodings a person has, which shows that their name or address has varied."
    if terms.calibration:
        yield "Three figures in the terms hint at the kinds of fields."
    if terms.standing:
        yield "It sees which pseudonyms each submission adds, corrects or withdraws, and how much each changed."


def _of_match_keys(terms: Terms) -> Iterator[str]:
    yield (
        "It learns the terms, the times and network addresses, how many people each owner sends, their pseudonyms and "
        "encodings, and a histogram of what strangers score in each owner's file. The terms give each field's assumed "
        "entropy and weight, and say which are personal or required, so it can guess what most fields are. "
        "No tag repeats within an upload, except by chance. Across uploads, it sees which people share which slots, "
        "and so which are linked, in which fields they agree, and who may be a relative or a namesake of whom."
    )
    if terms.parties:
        yield "It learns the parties' names."
    if terms.standing:
        yield (
            "It sees which pseudonyms each submission adds or withdraws, and which slots of each have changed. That "
            "shows which fields were corrected, and hints at who shares values with a person who came, changed or went."
        )


def _in_a_study(terms: Terms) -> Iterator[str]:
    yield (
        "It learns the purpose, the fields, a key for each of its own people, which of its own people are taken for "
        "one, who has joined, sent or left, and the estimated share of false links. A key does not show whether "
        "another owner holds that person. Owners who compare their keys learn whom they share."
    )
    if terms.standing:
        yield (
            "It sees when a run follows a submission. A key that changes hints that another owner holds that person, "
            "and a key that comes back when a withdrawn person is sent again shows it."
        )
    yield "It is not given another owner's IDs, encodings or counts."


def _in_pairs(terms: Terms) -> Iterator[str]:
    yield (
        "It learns the fields, which of its own people the other owner holds, the other's pseudonyms for them, the "
        "threshold, and the estimated share of false links. By sending invented records, it can test for given people."
    )
    if terms.grades:
        yield "A link's grade shows roughly how well the two records agree."
    yield "It is not given the other's IDs, encodings, count or unlinked people."


_WIDTH = 100  # which prints on a page
_LABEL_WIDTH = 18

Line = tuple[str, str]  # a label, and what there is to say of it


def receipt_text(saved: Saved, *, ending: str | None = None) -> str:
    """`ending` says how the owner is ending its part, if it is."""
    agreement = Agreement.model_validate_json(saved.agreement)
    terms = agreement.terms
    sections = {
        "The project": _project(saved, agreement, ending),
        "The terms": chain(_runs(terms), _match_keys(terms) if terms.match_keys else _filters(terms)),
        "What this owner sent": _submissions(saved) if saved.is_study else _upload(saved, terms),
        **({"What this owner exported": _exports(saved)} if saved.is_study else {}),
        "What is erased, and when": _erasure(saved, terms),
        "Who can learn what": who_learns_what(terms),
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


def _project(saved: Saved, agreement: Agreement, ending: str | None) -> Iterator[Line]:
    names, schema = agreement.terms.names, agreement.record_schema
    yield "Project", saved.project_id
    yield "This owner", saved.party or names[saved.role is Role.JOINER]
    if agreement.terms.parties:
        yield "Parties", f"{names[0]} (who invited the others)"
        yield from (("", name) for name in names[1:])
    else:
        yield "Parties", "an inviter and a joiner, whom the terms do not name"
    yield "Purpose", agreement.purpose or "none was stated"
    yield "Linkage unit", saved.address.url
    if schema:
        kinds = {name: field.kind + ", required" * field.required for name, field in schema.fields.items()}
        yield "Fields", ", ".join(f"{name} ({kind})" for name, kind in kinds.items())
        encoding = schema.encoding
        hardenings = (", folded" if encoding.fold else "") + (f", salted by {encoding.salt}" if encoding.salt else "")
        yield "Encoding", f"version {schema.version}, {encoding.profile} profile{hardenings}"
        yield "Fingerprint", saved.fingerprint or "none: the key was not agreed"
    else:
        yield "Fields", "not known here: the owners made their filters elsewhere"
        yield "Fingerprint", "none: the owners agreed on their key elsewhere"
    if ending:
        yield "Ended", ending


def _runs(terms: Terms) -> Iterator[Line]:
    if terms.result == "keys":
        yield "Result", "a random person key for each of an owner's people, linked or not"
    else:
        pairing = "one-to-one" if terms.pairs is Pairing.ONE_TO_ONE else "where a person may have several"
        yield "Result", f"each owner's linked pairs, {pairing}{', with grades' if terms.grades else ''}"
    if terms.standing:
        yield "Runs", f"standing, for {terms.keep_days:,} days"
        yield "", f"at most {terms.max_submissions:,} submissions of records from each owner"
    else:
        yield "Runs", "one, on one submission from each owner"


def _match_keys(terms: Terms) -> Iterator[Line]:
    yield "Threshold", "chosen from what strangers score in the owners' own files"
    yield "Search", "a join of the slots"
    yield "People", f"at most {terms.max_records:,} from each owner"
    yield "Encodings", f"one vector of match keys for each person, of {terms.filter_bytes:,} bytes"
    yield "Variants", f"at most {terms.max_variants} for each person, which share that vector"
    if terms.standing:
        yield "Top-ups", "every submission of records has all of its owner's people again"


def _filters(terms: Terms) -> Iterator[Line]:
    least = f"chosen from the data, and at least {terms.floor}" if terms.threshold == "auto" else terms.threshold
    yield "Threshold", f"{terms.measure.title()} similarity: {least}"
    yield (
        "Search",
        f"lsh, for {terms.recall:.2%} of the pairs" if terms.method is Method.LSH else f"{terms.method}, exact",
    )
    yield "People", f"at most {terms.max_records:,} from each owner"
    yield "Encodings", f"at most {terms.max_variants} for each person, of {terms.filter_bits:,} bits each"


def _submissions(saved: Saved) -> Iterator[Line]:
    if not saved.submissions:
        yield "Submissions", "none was sealed"
    for record in saved.submissions:
        yield f"Submission {record.number}", f"sealed {_time(record.sealed_at)}"
        if record.rows or record.file_name:
            yield "", f"rows read: {record.rows:,}; rows set aside: {record.set_aside:,}"
        yield "", f"people sent: {record.people_sent:,}; people withdrawn: {record.people_withdrawn:,}"
        yield from _file(record.file_name, record.file_sha256)
    withdrawn = sum(record.people_withdrawn for record in saved.submissions)
    yield "Withdrawals", f"{withdrawn:,} {'person' if withdrawn == 1 else 'people'} in all"


def _upload(saved: Saved, terms: Terms) -> Iterator[Line]:
    if not (sent := saved.sent):
        yield "Submission", "sealed from another copy of this home" if saved.sealed else "nothing was sealed"
        return
    if not saved.sealed:
        yield "Submission 1", "begun, and not known to be sealed"
    else:
        yield "Submission 1", f"sealed {_time(sent.sealed_at)}" if sent.sealed_at else "sealed; the time was not kept"
    yield "", f"rows read: {sent.rows or sent.records + sent.set_aside:,}; rows set aside: {sent.set_aside:,}"
    yield "", f"people sent: {sent.records:,}"
    yield from _file(sent.file_name, sent.file_sha256)
    if not sent.file_sha256:
        yield "", f"digest of the records and their reading options: {sent.source_digest}"
    yield "Withdrawals", "none: a project of pairs can only be deleted as a whole"
    if saved.outcome:
        scale = " of the highest score" if terms.match_keys else ""
        yield "Result", f"fetched; the threshold was {saved.outcome.threshold:g}{scale}"


def _exports(saved: Saved) -> Iterator[Line]:
    if not saved.exports:
        yield "Exports", "none"
    for number, record in enumerate(saved.exports, 1):
        yield f"Export {number}", f"written {_time(record.written_at)}, for {record.recipient}"
        yield "", f"rows: {record.rows:,}; people: {record.people:,}; unique on the columns: {record.unique:,}"
        yield "", f"columns: {', '.join(record.columns)}"
        if record.disclosed:
            yield "", f"given though they may identify people: {', '.join(record.disclosed)}"
        yield "", f"check code {record.check_code}, with the keys of run {record.run}"
        yield from _file(record.file_name, record.file_sha256)


def _file(name: str | None, sha256: str | None) -> Iterator[Line]:
    if name:
        yield "", f"file: {name}"
    if sha256:
        yield "", f"SHA-256: {sha256}"


def _erasure(saved: Saved, terms: Terms) -> Iterator[Line]:
    if terms.keep_days:
        # The home does not know when the study was created, but that was before its own first submission.
        last = [record.sealed_at + timedelta(terms.keep_days) for record in saved.submissions[:1]]
        bound = "".join(f", which is no later than {day.astimezone(UTC):%Y-%m-%d}" for day in last)
        text = (
            "It erases a person's encodings and links when their owner withdraws them, and all of an owner's when "
            f"that owner leaves. It erases the whole study {terms.keep_days:,} days after its creation{bound}."
        )
    else:
        ender = "its last owner leaves" if saved.is_study else "either owner deletes it"
        text = (
            f"It erases the encodings when the run ends. It erases the results and the project when {ender}, or "
            "when it expires. The operator sets that time: by default, 30 days after the run or the last step."
        )
    yield "Linkage unit", text
    yield "", "Its audit trail is never erased. Its operator's backups are beyond these rules."
    kept = "until the owner deletes it" if terms.standing else "until its submission is sealed"
    result = "The IDs with their person keys, and the key for exports," if saved.is_study else "The linked IDs"
    yield "This owner", f"Its home keeps the keys of the encoding {kept}. {result} stay until the home is deleted."
    if saved.is_study:
        traces = "keyed hashes and sketches of each row's linkage fields, from which whoever has it can recover them"
        yield "", f"To check exports, the home has {traces}."
    if terms.standing:
        held = (
            "The home also has each row's encodings and person value. Of a withdrawn person, it keeps only keyed "
            "hashes of the IDs and the person value, so that later files leave them out."
        )
        yield "", held
        if terms.match_keys:
            yield "", "The encodings in the home are keyed hashes of each field. They are not sent, and can be decoded."
    yield "", "Files that it has written or passed on are for their holders to erase."


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
