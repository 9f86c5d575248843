"""The invitation: one line of text that carries all that the joiner needs, and survives being mailed."""

import base64
import hashlib
import json
import re
import zlib
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from protocol.amendments import Amendment, Membership
from protocol.errors import InputError
from protocol.messages import Hex128, Hex256, Token
from protocol.schema import Profile, Schema, named_profile, naming
from protocol.terms import Delivery, Origin, Terms

MAX_INVITATION_BYTES = 2**20
_MAX_PURPOSE = 2000  # characters: a paragraph, with the number of an ethics approval
PRACTICE = "Practice only. All the people are invented."  # the purpose of the page's example

_VERSIONS = "12"  # the second has amendments, and is written only where there are some
_START = re.compile(r"pivotlink([0-9]{1,4})\.")
_WHOLE = re.compile(rf"(pivotlink[{_VERSIONS}]\.([a-z2-7]+))\.([0-9a-f]{{16}})")
# Line breaks, quote marks, byte-order marks and whatever else mail adds are all outside this alphabet.
_FOREIGN = re.compile(r"[^A-Za-z0-9.]+")
_ASK_AGAIN = "Copy all of it again, or ask the other owner to send it as an attachment."


class Agreement(BaseModel):
    """What the owners agree on. The linkage unit is told the terms, and never the schema or the purpose."""

    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True)

    terms: Terms
    record_schema: Schema | None = Field(alias="schema")
    purpose: str | None = Field(None, max_length=_MAX_PURPOSE)

    @field_validator("record_schema", mode="before")
    @classmethod
    def _from_earlier_releases(cls, stored: Any) -> Any:
        """Releases 1 and 2 wrote `default` for filters. Since then, an agreement always names its profile."""
        return naming(Profile.FILTERS, stored) if isinstance(stored, dict) else stored

    @model_validator(mode="after")
    def _schema_fits_terms(self) -> Self:
        if (self.record_schema is None) != (self.terms.filters is Origin.EXTERNAL):
            raise ValueError("a schema is needed unless the filters are external, and only then")
        schema = self.record_schema
        if (self.terms.match_keys is not None) != bool(schema and schema.encoding.profile is Profile.MATCH_KEYS):
            raise ValueError("the schema and the terms differ on match keys")
        if schema and not self.terms.match_keys and schema.filter_bits != self.terms.filter_bits:
            raise ValueError("the schema and the terms differ on the filter length")
        if self.terms.gold != bool(schema and schema.gold):
            raise ValueError("the schema and the terms differ on the gold field")
        return self

    @property
    def is_practice(self) -> bool:
        """Whether this is the example, whose people are invented."""
        return self.purpose == PRACTICE


def has_filters_by_default(agreement: str) -> bool:
    """Whether an agreement's text is from a release in which a schema without a profile gave filters."""
    schema = json.loads(agreement)["schema"]
    return schema is not None and named_profile(schema) is None


def _holds_an_agreement(text: str) -> str:
    Agreement.model_validate_json(text)
    return text


# It travels and is stored as the JSON text that the inviter wrote. The confirmation hashes that text, so it must
# never be written anew.
AgreementText = Annotated[str, AfterValidator(_holds_an_agreement)]


class Invitation(BaseModel):
    """What the joiner is sent. `secret` authenticates the key exchange, so the linkage unit must never see it."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    server: str
    project_id: Hex128
    join_token: Token = Field(repr=False)
    secret: Hex256 = Field(repr=False)
    agreement: AgreementText
    party: str | None = Field(None, description="Whose seat in a study it is.")
    expires_at: AwareDatetime | None = Field(None, description="Only for showing. The linkage unit decides.")
    amendments: tuple[str, ...] = Field(
        (), exclude_if=lambda texts: not texts, description="Those in effect, and last the one that offers this seat."
    )

    @model_validator(mode="after")
    def _names_a_partner_of_a_study(self) -> Self:
        terms = Agreement.model_validate_json(self.agreement).terms
        seats = terms.names[1:] if terms.result is Delivery.KEYS else (None,)
        if self.amendments:
            try:
                Membership.of(self.project_id, terms, self.amendments)
            except InputError:
                raise ValueError("its amendments do not follow from its terms") from None
            seats = Amendment.read(self.amendments[-1]).invited
        if self.party not in seats:
            raise ValueError("an invitation to a study is for one of its partners, and no other names a party")
        return self

    @property
    def invitee(self) -> str:
        """The name of the party that it invites."""
        return self.party or Agreement.model_validate_json(self.agreement).terms.names[1]

    @property
    def offered(self) -> Agreement:
        """The agreement with the terms that the invitee would have."""
        return Agreement.model_validate_json(self.agreement).model_copy(update={"terms": self.membership.terms})

    @property
    def membership(self) -> Membership:
        """The project's members and terms, once the invitee is in."""
        return Membership.of(self.project_id, Agreement.model_validate_json(self.agreement).terms, self.amendments)

    @property
    def sender(self) -> str:
        """The name of the party that has made it, and hands on the key."""
        return Amendment.read(self.amendments[-1]).by if self.amendments else self.offered.terms.names[0]

    def to_text(self) -> str:
        """One line of letters, digits and dots, which ends in a checksum."""
        packed = base64.b32encode(zlib.compress(self.model_dump_json().encode(), 9))
        body = f"pivotlink{_VERSIONS[bool(self.amendments)]}.{packed.decode().lower().rstrip('=')}"
        return f"{body}.{_checksum(body)}"


def is_complete(text: str) -> bool:
    """Whether a paste has reached the end of an invitation."""
    return _WHOLE.search(_FOREIGN.sub("", text)) is not None


def parse_invitation(text: str) -> Invitation:
    """Find the invitation in `text`, which may be a whole mail."""
    if len(text) > MAX_INVITATION_BYTES:
        raise InputError("That is too long to be an invitation.", code="invitation-too-long")
    packed = _find(_FOREIGN.sub("", text))
    try:
        compressed = base64.b32decode(packed.upper() + "=" * (-len(packed) % 8))
        return Invitation.model_validate_json(zlib.decompressobj().decompress(compressed, MAX_INVITATION_BYTES))
    except ValidationError:
        raise InputError(
            "The invitation has something that this release does not know. It is probably too old for the project: "
            "upgrade to the same release of Pivotlink as the other owner.",
            code="client-too-old",
        ) from None
    except (ValueError, zlib.error):
        raise InputError(f"The invitation is damaged. {_ASK_AGAIN}", code="invitation-damaged") from None


def _find(text: str) -> str:
    found = _WHOLE.findall(text)
    intact = {str(packed) for body, packed, checksum in found if _checksum(body) == checksum}
    if len(intact) == 1:
        return intact.pop()
    if intact:
        raise InputError(
            "The text holds more than one invitation. Give only the one that you mean to accept.",
            code="several-invitations",
        )
    if found:
        raise InputError(
            f"The invitation is damaged: its checksum does not match. {_ASK_AGAIN}", code="invitation-damaged"
        )
    if not (start := _START.search(text)):
        raise InputError(
            "No invitation was given. One starts with `pivotlink1.` or `pivotlink2.`.", code="no-invitation"
        )
    if start[1] not in set(_VERSIONS):
        raise InputError(
            f"The invitation has format {start[1]}, which needs a later release. Upgrade Pivotlink.",
            code="client-too-old",
        )
    raise InputError(f"The invitation is damaged or cut short. {_ASK_AGAIN}", code="invitation-damaged")


def _checksum(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:16]
