"""Terms, states and outcomes, in words for someone who is no cryptographer."""

from collections.abc import Iterator

from data_owner import Project, Result
from data_owner.cli import study_terms
from data_owner.project.field_agreement import agreement_by_name
from data_owner.reporting import printable
from protocol.messages import Caveat, Outcome, State
from protocol.schema import FieldSpec, Schema
from protocol.studies import StudyOutcome
from protocol.terms import Delivery, Method, Origin, Pairing, Terms

_LINK = "run `data-owner link FILE --out matches.csv`"

_CAVEATS: dict[str, str] = {
    Caveat.EQUAL_RECORDS: "Many links are of records that equal others in their own file, so they may have gone to "
    "the wrong one. In a new project, give --person-column if a person has several rows (`data-owner dedupe` can make "
    "such a column), and list any stand-ins for unknown people under `missing` in the schema.",
    Caveat.THIN_RECORDS: "Many links are of records with most of their values missing, where namesakes look like one "
    "person. Check the links of such rows before you use them.",
    Caveat.FEW_FIELDS: "The fields are too few to tell people apart: different people are often equal in all of "
    "them. Do not rely on single links. Link again with more fields, such as the date of birth or the postcode.",
    Caveat.CROWDS: "Some records are like very many others, as stand-ins for unknown people are, and were left "
    "unlinked. Look for frequent values with `data-owner check FILE --home DIR`, and list them under `missing` in "
    "the schema of a new project.",
    Caveat.RELATIVES: "Some pairs look like different members of one household. Those that could be told were left "
    "unlinked, which may lose true links, and others may be among the links. It helps if both files have well-filled "
    "fields in which relatives differ: a given name, a date of birth and a health number.",
}
_GRADES_HELP = frozenset({Caveat.THIN_RECORDS, Caveat.RELATIVES})
_ASK_FOR_GRADES = "To have the doubtful links marked, start a new project with `data-owner invite --grades`."
_OTHER_CAVEAT = (
    "The linkage unit has a doubt about the links that your release of Pivotlink cannot explain. Check a sample of "
    "them before you use them, and upgrade Pivotlink to read the reason."
)
_NO_ESTIMATE = "There is no estimate of the false links: the terms fix the threshold, or the links are too few."
_TOO_FEW_LINKS = "There is no estimate of the false links: the links are too few."
_NO_LINKS = "Nobody was linked. The two files may have no people in common."
_READ_DIFFERENTLY = (
    "Or one was read wrongly: a field from the wrong column, day and month in the other order, or names in another "
    "script. Each owner can see how its file is read with `data-owner check FILE --home DIR`."
)
_ENCODED_DIFFERENTLY = "Or their filters were made with different secrets or schemas, or the threshold is too high."
_MATCH_KEYS = (
    "match keys, 1 KB for each person. The linkage unit is told how much each field is assumed to say, its weight, and "
    "whether it is personal, an identifier or required, but no name or value. It learns your number of people, what "
    "strangers score in your file, and which slots any two owners' people share, and so in which fields they agree. "
    "With 100 links or more, every owner is told roughly how often each field agrees"
)
_HARDLY_EVER = 0.1  # of the links; even an address agrees far more often, and a wrong column next to never


def project_table(project: Project) -> str:
    """What `join` and `status` show."""
    terms = project.terms
    is_study = terms.result is Delivery.KEYS
    pairs = "one-to-one" if terms.pairs is Pairing.ONE_TO_ONE else "all: a person may have several partners"
    no_fingerprint = "not agreed yet" if project.schema else "none: the key was agreed elsewhere"
    rows = {
        "Project": f"{project.project_id} (you are the {project.role})",
        **study_terms.parties(project),
        "Linkage unit": project.server,
        "Fields": _fields(project.schema, terms),
        **({"Expected": expected} if project.schema and (expected := _expectations(project.schema)) else {}),
        **({"Encoding": _MATCH_KEYS} if terms.match_keys else {}),
        "Threshold": _threshold(terms),
        **(study_terms.terms(project) if is_study else {"Pairs": pairs}),
        "Method": _method(terms),
        "Records": f"at most {terms.max_records:,} people from each owner",
        "Variants": _variants(terms),
        "Grades": _grades(terms),
        **({} if terms.match_keys else {"Calibration": _calibration(terms)}),
        "Fingerprint": project.fingerprint or no_fingerprint,
        "State": f"{project.state}: {(is_study and study_terms.next_step(project)) or _next_step(project)}",
        **({"Your home": "encrypted under a passphrase"} if project.has_passphrase else {}),
        "Expires": f"{project.expires_at:%Y-%m-%d %H:%M %Z}",
    }
    lines = list(rows.items())
    if project.outcome:
        agreement = agreement_by_name(project.outcome, project.schema)
        first, *others = decision(project.outcome, terms, agreement).split("\n")
        lines += [("Decision", first), *(("", line) for line in others)]
    return "\n".join(f"{name and name + ':':<14}{printable(value)}" for name, value in lines)


def summary(result: Result) -> str:
    """What `link` says at its end."""
    lines = [
        f"Rows read: {result.rows_read:,}. Rows set aside: {result.set_aside:,}. People sent: {result.records_sent:,}.",
        f"Rows linked: {result.rows_linked:,}. People linked: {result.people_linked:,}. "
        f"Matched pairs: {result.pairs:,}.",
    ]
    if result.doubtful is not None and result.pairs:
        check = " The column `grade` marks them: check those before you use them." if result.doubtful else ""
        lines.append(f"Doubtful pairs: {result.doubtful:,}.{check}")
    lines.append(decision(result.outcome, result.terms, result.field_agreement))
    if not result.pairs:
        is_external = result.terms.filters is Origin.EXTERNAL
        lines.append(f"{_NO_LINKS} {_ENCODED_DIFFERENTLY if is_external else _READ_DIFFERENTLY}")
    return "\n".join(lines)


def decision(outcome: Outcome | StudyOutcome, terms: Terms, agreement: dict[str, float] | None = None) -> str:
    """Which threshold was applied and why, how good the links are thought to be, and how well the search did."""
    caveats = dict.fromkeys(_CAVEATS.get(caveat, _OTHER_CAVEAT) for caveat in outcome.caveats)
    warnings = [f"Warning: {caveat}" for caveat in caveats]
    warnings += _on_fields(agreement) if agreement else ()
    if isinstance(outcome, StudyOutcome):
        return "\n".join([_estimate(outcome) or (_TOO_FEW_LINKS if terms.match_keys else _NO_ESTIMATE), *warnings])
    lines = [_choice(outcome, terms), *warnings]
    if not terms.grades and _GRADES_HELP.intersection(outcome.caveats):
        lines.append(_ASK_FOR_GRADES)
    if outcome.exact_search:
        lines.append("The exact search was run, since it was no slower than lsh here.")
    elif outcome.recall is not None:
        lines.append(f"On a sample, the search found {outcome.recall:.1%} of the exact search's pairs.")
    return "\n".join(lines)


def _on_fields(agreement: dict[str, float]) -> Iterator[str]:
    shares = ", ".join(f"{name} {share:.0%}" for name, share in agreement.items())
    yield f"Links in which each field agrees, to the nearest 5%: {shares}."
    if rare := [name for name, share in agreement.items() if share <= _HARDLY_EVER]:
        yield (
            f"Warning: These fields hardly ever agree: {', '.join(rare)}. Unless an owner lacks them or leaves them "
            "blank, one has read a wrong column or codes it differently, and links have been lost. Each owner can see "
            "how its file is read with `data-owner check FILE --home DIR`."
        )


def _choice(outcome: Outcome, terms: Terms) -> str:
    threshold = f"The threshold was {terms.measure.title()} {outcome.threshold:g}"
    if terms.match_keys:
        threshold = f"The threshold was {100 * outcome.threshold:.3g}% of the highest score"
    if outcome.basis == "terms":
        return f"{threshold}, as the terms say."
    if outcome.basis == "cautious":
        return f"{threshold}, to be cautious: there were too few records to choose one, or to estimate the false links."
    chosen = f"{threshold}, chosen from the data." if outcome.basis == "estimated" else f"{threshold}."
    return f"{chosen} {_estimate(outcome)}".rstrip()


def _estimate(outcome: Outcome | StudyOutcome) -> str:
    if outcome.false_link_share is None:
        return ""
    share = "under 0.1%" if outcome.false_link_share < 0.001 else f"{outcome.false_link_share:.1%}"
    doubt = ", but the true share may be much higher" if outcome.caveats else ""
    return f"Estimated share of false links: {share}{doubt}."


def _method(terms: Terms) -> str:
    if terms.match_keys:
        return "a join of the slots"
    return f"lsh: aims to find {terms.recall:.2%} of the pairs" if terms.method is Method.LSH else terms.method


def _variants(terms: Terms) -> str:
    if terms.max_variants == 1:
        return "one for each person, so former names and addresses do not count"
    seen = (
        "They take turns at the person's slots, so the linkage unit is not told how many there are"
        if terms.match_keys
        else "The linkage unit sees how many each person has and how alike they are. Each is one more try at a match"
    )
    return (
        f"up to {terms.max_variants} for each person: former names and addresses, and short forms of a long name. "
        f"{seen}"
    )


def _grades(terms: Terms) -> str:
    if not terms.grades:
        return "none"
    return "each link is marked sure or doubtful, which shows both owners roughly how well the two records agree"


def _calibration(terms: Terms) -> str:
    if not (figures := terms.calibration):
        return "none"
    return (
        f"to allow for blanks and common values, the linkage unit is told that a complete record sets about "
        f"{figures.complete_bits} bits, that a household shares {figures.household_share:.0%} of them, and that close "
        f"relatives differ in {figures.personal_share:.0%}. That hints at the kinds of fields, but at nobody's values"
    )


def _fields(schema: Schema | None, terms: Terms) -> str:
    if not schema:
        return f"none: each owner brings filters of {terms.filter_bits:,} bits, made elsewhere"
    return ", ".join(f"{name} ({_settings(field)})" for name, field in schema.fields.items())


def _settings(field: FieldSpec) -> str:
    weight = "" if field.weight == 1 else f", weight {field.weight:g}"
    return f"{field.kind}{weight}{', required' if field.required else ''}"


def _expectations(schema: Schema) -> str:
    lines = []
    for name, field in schema.fields.items():
        expect = field.expect
        parts = [
            " or ".join(expect.values),
            "{} to {}".format(*expect.years) if expect.years else "",
            f"shaped {' or '.join(expect.shapes)}" if expect.shapes else "",
            "" if expect.max_missing is None else f"at most {expect.max_missing:.0%} missing",
        ]
        if any(parts):
            lines.append(f"{name} {', '.join(filter(None, parts))}")
    return "; ".join(lines)


def _threshold(terms: Terms) -> str:
    if terms.match_keys:
        return "auto: chosen from what strangers score in the owners' own files"
    if terms.threshold == "auto":
        return f"auto: chosen from the data, and no lower than {terms.measure.title()} {terms.floor}"
    return f"{terms.measure.title()} {terms.threshold} or more"


def _next_step(project: Project) -> str:
    other = next((name for name in project.terms.parties if name != project.name), "the other owner")
    match project.state:
        case State.INVITED:
            return f"{other} has not joined yet"
        case State.AGREEING | State.UPLOADING if project.sealed:
            return f"your {project.records_sent:,} records are sealed; {other}'s are awaited"
        case State.AGREEING | State.UPLOADING:
            return f"to send your records, {_LINK}"
        case State.QUEUED:
            return project.failure or "both uploads are sealed, and the linkage unit will start on them soon"
        case State.MATCHING:
            return f"{project.progress:.0%} done"
        case State.DONE:
            return f"to write the result, {_LINK}"
        case State.FAILED:
            return project.failure or "no reason was given"
        case _:
            return "a state of a later release of Pivotlink, in which `data-owner link` waits"
