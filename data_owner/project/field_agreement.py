"""How often each field agrees among the links, which the linkage unit can tell of match keys."""

from protocol.messages import Outcome
from protocol.schema import Profile, Schema
from protocol.studies import StudyOutcome


def agreement_by_name(outcome: Outcome | StudyOutcome, schema: Schema | None) -> dict[str, float] | None:
    """Each field's share of the links, in the schema's order. None if there are no figures, or they do not fit it."""
    shares = outcome.field_agreement
    if not (shares and schema and schema.encoding.profile is Profile.MATCH_KEYS):
        return None
    if len(shares) != len(schema.fields) or not all(0 <= share <= 1 for share in shares):
        return None
    by_name = dict(zip(sorted(schema.fields), shares, strict=True))  # the layout's order
    return {name: by_name[name] for name in schema.fields}
