"""Starting a project: one owner invites, and the others join. Nobody waits for another, or sends a record."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import ValidationError

from data_owner.api.managing import Project, describe
from data_owner.encoding import Encoding, ExternalFilters, SchemaEncoding, encoding_of
from data_owner.messages.catalogue import PYTHON
from data_owner.messages.errors import Caution, Note, ProjectEndedError, Reporter, ignore
from data_owner.messages.terms import refusal_of_terms, what_the_unit_can_do
from data_owner.output import destinations
from data_owner.output.destinations import exposure, files_among
from data_owner.project import handshake
from data_owner.project.client import check_health
from data_owner.project.home import Home
from data_owner.project.invitation import Agreement, has_filters_by_default, parse_invitation
from data_owner.project.network import Address, checked_address, checked_choice
from data_owner.project.passphrase import refuse_if_weak
from data_owner.project.session import Session, open_session
from data_owner.project.transport import Transport
from protocol.errors import Cause, InputError, PivotlinkError, RefusedError
from protocol.messages import Role, State
from protocol.names import refuse_unfit
from protocol.schema import Profile, Schema, as_profile, refuse_settings_of_filters
from protocol.terms import Delivery, Measure, Method, Pairing, Terms

if TYPE_CHECKING:
    from data_owner.reading import SchemaSource

_TERMS_OF_FILTERS = ("measure", "threshold", "floor", "method", "recall")


@PYTHON.advising()
def invite(
    server: str,
    *,
    home: str | os.PathLike[str],
    api_key: str,
    schema: "SchemaSource | None" = None,
    profile: Profile | str | None = None,
    external_bits: int | None = None,
    measure: Measure | str | None = None,
    threshold: float | Literal["auto"] | None = None,
    floor: float | None = None,
    pairs: Pairing | str | None = None,
    method: Method | str | None = None,
    recall: float | None = None,
    max_records: int | None = None,
    max_variants: int | None = None,
    grades: bool = False,
    name: str | None = None,
    partners: str | Sequence[str] | None = None,
    invitations: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    standing: bool = False,
    result: Delivery | str | None = None,
    purpose: str | None = None,
    max_submissions: int | None = None,
    keep_days: int | None = None,
    passphrase: str | None = None,
    ca_file: str | os.PathLike[str] | None = None,
    allow_http: bool = False,
    proxy: str | None = None,
    no_proxy: bool = False,
    on_note: Callable[[str], None] = ignore,
) -> str | dict[str, str]:
    """Create a project, and return the other owner's invitation or, with `partners`, a dict of invitations by name.

    Give `schema`, a schema file's path or a dict, or `external_bits`, the length of filters made elsewhere. A term
    left as None takes its default. With `invitations`, a folder, each partner's is also written there as NAME.txt.
    Called again with the same arguments, it says so and returns those that are not spent. It refuses if all are.

    People are sent as match keys, unless `profile` or the schema names `filters` or `paper`. A linkage unit could name
    most people from filters, so they are only for one that the owners would trust with the names. `measure`, a number
    as `threshold`, `floor`, `method` and `recall` need filters.

    With `grades`, each link has a grade, a probability and the fields that differ, and a study's keys a certainty.
    """
    address = checked_address(server, ca_file, allow_http=allow_http)
    named = as_names(partners)
    result = result or (Delivery.KEYS if standing or len(named) > 1 else Delivery.PAIRS)
    own, reporter = _home(home, passphrase), Reporter(PYTHON.notes(on_note))
    parties = (_as_typed(name or "inviter"), *(named or ["joiner"])) if name or named else None
    if not own.in_use:
        refuse_unfit(parties or ())
    chosen: dict[str, object] = {
        "measure": measure,
        "threshold": threshold,
        "floor": floor,
        "pairs": pairs,
        "method": method,
        "recall": recall,
        "max_records": max_records,
        "max_variants": max_variants,
        "grades": grades and result == Delivery.PAIRS,
        "probabilities": grades and not _has_grades_alone(own),
        "parties": parties,
        "result": result,
        "standing": standing,
        "max_submissions": max_submissions,
        "keep_days": keep_days,
    }
    agreement = _draw_up(schema, profile, external_bits, chosen, purpose, own)
    if not re.fullmatch(r"[!-~]+", api_key := api_key.strip()):
        raise InputError(
            "An API key (access code) is needed, in ASCII with no spaces. The linkage unit's operator issues them.",
            code="bad-api-key",
        )

    address = _routed(address, own, checked_choice(proxy, no_proxy))
    reporter.note(what_the_unit_can_do(agreement.terms))
    own.create()
    if folder := Path(invitations) if named and invitations is not None else None:
        files = destinations.claim_invitations(folder, named, overwrite=overwrite, sparing=files_among(schema, ca_file))
    with own.locked(), closing(Transport(address, reporter)) as transport:
        if is_new := not own.in_use:
            _protect(own, passphrase)
            own.save(handshake.as_inviter(transport, address, api_key, agreement))
        session = Session(own, transport, reporter)
        saved = session.saved
        is_repeat = (saved.role, saved.address.url, saved.first_agreed) == (Role.INVITER, address.url, agreement)
        unspent = {partner: seat.invitation for partner, seat in saved.seats.items()}
        if not (is_repeat and unspent):
            raise _in_use(own)
        _protect(own, passphrase)  # if it is given only now, in a repeated call
        session.update(address=address)
        handshake.introduce(session)
        status = session.status()
        if not is_new:
            used = "" if status.state is State.INVITED else " They have been used."
            cause = f"{own.folder} has this project already, so no new one was made, and its invitations are the same."
            reporter.note(Caution(cause + used, code="invited-already"))
        _warn_of_exposure(session)

    texts = {partner: invitation.to_text() for partner, invitation in unspent.items()}
    if spent := [partner for partner in named if partner not in texts]:
        reporter.note(f"These have joined already, and need no invitation: {', '.join(spent)}.")
    if saved.seats and saved.master:
        reporter.note(
            Note("Your partners cannot send records until you hand out the owners' secret.", code="hand-out-key")
        )
    if folder:
        destinations.write_invitations(files, texts, reporter.note)
    return texts if named else texts[session.terms.names[1]]


@PYTHON.advising()
def join(
    invitation: str,
    *,
    home: str | os.PathLike[str],
    passphrase: str | None = None,
    ca_file: str | os.PathLike[str] | None = None,
    allow_http: bool = False,
    proxy: str | None = None,
    no_proxy: bool = False,
    on_note: Callable[[str], None] = ignore,
) -> Project:
    """Accept an invitation, given as text, and do this owner's part of the key agreement. It is safe to call again."""
    offer = parse_invitation(invitation)
    agreement = offer.offered
    encoding_of(agreement.record_schema, agreement.terms).check_terms(agreement.terms)
    address = checked_address(offer.server, ca_file, allow_http=allow_http)
    own, reporter = _home(home, passphrase), Reporter(PYTHON.notes(on_note))
    address = _routed(address, own, checked_choice(proxy, no_proxy))
    reporter.note(what_the_unit_can_do(agreement.terms))
    own.create()
    with own.locked(), closing(Transport(address, reporter)) as transport:
        if not own.in_use:
            check_health(transport)  # so that a wrong URL leaves the home free for a corrected invitation
            _protect(own, passphrase)
            own.save(handshake.as_joiner(address, offer))
        session = Session(own, transport, reporter)
        saved = session.saved
        seat = (Role.JOINER, address.url, offer.project_id, offer.invitee, next(reversed(offer.amendments), None))
        if (saved.role, saved.address.url, saved.project_id, saved.party, saved.admission) != seat:
            raise _in_use(own)
        _protect(own, passphrase)  # if it is given only now, in a repeated call
        session.update(address=address)
        _take_seat(session)
        handshake.advance(session, session.status())  # which lets an inviter of pairs upload without waiting for us
        if saved.is_reinvited and not saved.sealed:
            cause = (
                "Your first file must have all your rows. Only your lost home knew whom you withdrew under release 2."
            )
            reporter.note(Note(cause, code="withdraw-again"))
        _warn_of_exposure(session)
        return describe(session)


class Declined(Enum):
    """What the linkage unit made of an acceptance that was taken back."""

    NOT_SEATED = auto()
    LEFT = auto()  # a study, which the others carry on
    DELETED = auto()  # a project of pairs, whose one invitation was spent
    UNTOLD = auto()


def decline(home: Home) -> Declined:
    """Take back a `join` that did not finish. It is for the page, and is not public.

    The home goes first, so that nothing is left to join with, whether or not the linkage unit answers.
    """
    with open_session(home, Reporter(), retry_for=0) as session:
        with home.locked():
            home.clear()
        home.remove()
        try:
            session.client.delete()
        except ProjectEndedError:
            return Declined.NOT_SEATED
        except PivotlinkError:
            return Declined.UNTOLD
        return Declined.DELETED if session.gives_pairs else Declined.LEFT


def _home(folder: str | os.PathLike[str], passphrase: str | None) -> Home:
    """A passphrase that is to be a new one is judged now, before anything is made or sent."""
    home = Home(Path(folder), passphrase)
    if passphrase is not None and not home.is_protected:
        refuse_if_weak(passphrase)
    return home


def _routed(address: Address, home: Home, proxy: str | None) -> Address:
    """A repeated call that says nothing of a proxy goes the way that the home remembers."""
    if not proxy and home.in_use:
        proxy = home.load().address.proxy
    return address.model_copy(update={"proxy": proxy}) if proxy else address


def as_names(given: str | Sequence[str] | None) -> list[str]:
    """One party's name, or several, or none."""
    return [_as_typed(name) for name in ([given] if isinstance(given, str) else given or ())]


def _as_typed(text: str) -> str:
    """Stray spaces, and the system's way of spelling an accent, are no part of a name."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _protect(home: Home, passphrase: str | None) -> None:
    if passphrase is not None and not home.is_protected:
        home.protect(passphrase)


def _warn_of_exposure(session: Session) -> None:
    for warning in exposure(session.home.state_file):
        session.reporter.note(warning)
    if session.terms.standing and not session.home.is_protected:
        session.reporter.note(
            Note(
                f"{session.home.folder} will hold this study's secrets for years, and has no passphrase.",
                code="home-unprotected",
            )
        )


def _take_seat(session: Session) -> None:
    """An invitation that turns out to be spent leaves the home free for the next one."""
    try:
        handshake.introduce(session)
    except ProjectEndedError as error:
        session.home.clear()
        if error.code == "locked-out":
            raise
        raise ProjectEndedError(
            "The linkage unit does not know this invitation: its project was deleted, or has expired. "
            "Ask the other owner for a new one.",
            code="invitation-unknown",
        ) from None
    except RefusedError as refusal:
        if refusal.code in (Cause.INVITATION_USED, Cause.INVITATION_EXPIRED):
            session.home.clear()
        raise


def _draw_up(
    given: "SchemaSource | None",
    profile: Profile | str | None,
    external_bits: int | None,
    chosen: dict[str, object],
    purpose: str | None,
    home: Home,
) -> Agreement:
    schema: Schema | None = None
    encoding: Encoding
    if given is not None and external_bits is None:
        encoding = _encoding_for(given, profile, home)
        schema = encoding.schema
        chosen = chosen | {"gold": bool(schema.gold)}
        if schema.encoding.profile is Profile.MATCH_KEYS:
            refuse_settings_of_filters({term: chosen[term] not in (None, "auto") for term in _TERMS_OF_FILTERS})
    elif external_bits is not None and given is None:
        if profile is not None and as_profile(profile) is not Profile.FILTERS:
            raise InputError(
                f"Filters that were made elsewhere cannot have the profile {profile}.", code="profile-with-bits"
            )
        encoding = ExternalFilters(external_bits)
    else:
        raise InputError("A project needs a schema or a filter length, and not both.", code="schema-or-bits")
    try:
        terms = Terms.model_validate(encoding.terms() | {term: one for term, one in chosen.items() if one is not None})
        return Agreement(terms=terms, schema=schema, purpose=_as_typed(purpose or "") or None)
    except ValidationError as error:
        raise refusal_of_terms(error) from None


def _encoding_for(given: "SchemaSource", profile: Profile | str | None, home: Home) -> SchemaEncoding:
    """A call that is repeated after an upgrade means the encoding that it meant the first time."""
    from data_owner.reading import load_schema  # loads the table library, which `status` can do without

    if not home.in_use:
        return encoding_of(load_schema(given, profile))
    saved = home.load()
    if profile is None and has_filters_by_default(saved.agreement):
        with suppress(InputError):  # then it is another schema than the first time
            return encoding_of(load_schema(given, Profile.FILTERS))
    schema = load_schema(given, profile)
    return encoding_of(schema, saved.agreed.terms if schema == saved.agreed.record_schema else None)


def _has_grades_alone(home: Home) -> bool:
    """Whether the home is from a release in which grades came without probabilities, as a repeated call must too."""
    return home.in_use and (terms := home.load().agreed.terms).grades and not terms.probabilities


def _in_use(home: Home) -> InputError:
    return InputError(
        f"{home.folder} is already the home of the {home.load().role} in a project, and was left as it is.",
        code="home-in-use",
        home=home.folder,
    )
