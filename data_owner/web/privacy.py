"""The choice of encoding for a project that is yet to be made."""

from data_owner.messages.encodings import profile_words
from data_owner.web.choices import Form
from protocol.errors import InputError
from protocol.schema import DEFAULT_PROFILE, Profile, Schema, parse_schema

OFFERED = {profile: profile_words(profile) for profile in (Profile.MATCH_KEYS, Profile.FILTERS)}


class Privacy:
    """It lasts from "Start a project" to the terms, whichever files are tried on the way, and has its own `key`.

    Only the owner changes it, or a schema file that names a profile before the owner has chosen.
    """

    def __init__(self, key: str = "") -> None:
        self.key = key
        self.profile = DEFAULT_PROFILE
        self._is_chosen = False

    def take(self, form: Form) -> None:
        """Note the choice of a form. One that says nothing of it changes nothing."""
        if (name := form.get("profile")) in OFFERED and name != self.profile:
            self.profile, self._is_chosen = Profile(name), True

    def gives(self, schema: Schema) -> bool:
        """Whether this is the schema's encoding."""
        return schema.encoding.profile in OFFERED[self.profile].profiles

    def schema_from(self, text: str) -> Schema:
        """The schema of a file under this choice. The paper's profile counts as filters."""
        try:
            return parse_schema(text, self.profile)
        except InputError as error:
            if error.code != "profiles-differ":
                raise
            offered = profile_words(Profile(str(error.facts["named"]))).profiles[0]
            if self._is_chosen and offered is not self.profile:
                raise
        schema = parse_schema(text)
        self.profile = offered
        return schema
