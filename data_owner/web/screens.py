"""What every route is given: the workspace, the form, and ways to answer."""

from typing import Annotated, TypeVar
from urllib.parse import parse_qsl, quote

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from data_owner.api.practising import has_example
from data_owner.messages.deliveries import COLUMNS, delivery_words
from data_owner.messages.encodings import encoding_words
from data_owner.messages.outcomes import behind, measured
from data_owner.messages.terms import term_rows, who_learns_what
from data_owner.web import choices
from data_owner.web.problems import SETTINGS, field_title, problem_of, problems_of
from data_owner.web.project import OpenProject
from data_owner.web.workspace import Workspace
from protocol.errors import InputError

_MAX_FORM_BYTES = 100_000_000  # over the longest list of IDs that may be withdrawn
# A report has its styles within it, and no script.
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"

_TEMPLATES = Environment(
    loader=PackageLoader("data_owner.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(n="{:,}".format, percent="{:.1%}".format, field_title=field_title, problem=problem_of)
_TEMPLATES.filters.update(minute="{:%Y-%m-%d %H:%M %Z}".format)
_TEMPLATES.filters.update(full_stop=lambda words: words.removesuffix(".") + ".")  # a name may end in one, as "Ltd."
_TEMPLATES.globals.update(
    behind=behind,
    delivery_words=delivery_words,
    encoding_words=encoding_words,
    has_example=has_example,
    measured=measured,
    problems_of=problems_of,
    result_columns=COLUMNS,
    settings=SETTINGS,
    term_rows=term_rows,
    who_learns_what=who_learns_what,
)

_Thing = TypeVar("_Thing")


class Screen:
    """One request to the page."""

    def __init__(self, request: Request) -> None:
        self.workspace: Workspace = request.app.state.workspace
        self.root: str = request.app.state.root
        self.path: str = request.scope["path"]
        self.is_refresh = "x-refresh" in request.headers  # the page's script is bringing a screen up to date

    @property
    def form(self) -> choices.Form:
        """What was last typed or posted at this address."""
        return self.workspace.drafts.of(self.path)

    def finish(self) -> None:
        """The form has done its work, and is empty from now on."""
        self.workspace.drafts.keep(self.path, choices.Form())

    def show(self, template: str, *, status: int = 200, is_passing: bool = False, **facts: object) -> Response:
        """Render a screen, with its form and whatever is to be said of the last action. Its help has its name.

        One that `is_passing` gives way to another by itself, and leaves the notices for that.
        """
        notices = []
        if not (self.is_refresh or is_passing):
            notices, self.workspace.notices = self.workspace.notices, []
        facts = {"error": None, "form": self.form, "topic": template.removesuffix(".html"), **facts}
        project = facts.get("project") or getattr(facts.get("setup"), "project", None)
        facts["example"] = self.workspace.example if project and project is self.workspace.practice else None
        page = _TEMPLATES.get_template(template).render(facts, root=self.root, notices=notices)
        return HTMLResponse(page.encode(errors="replace"), status)

    def go(self, path: str) -> Response:
        return RedirectResponse(self.root + path, 303)

    def project(self, key: str) -> OpenProject:
        return needed(self.workspace.project(key))


def needed(thing: _Thing | None) -> _Thing:
    """The thing that an address names, if it is still there."""
    if thing is None:
        raise HTTPException(404)
    return thing


def download(content: bytes | str, name: str) -> Response:
    """A file for the browser to save."""
    disposition = f"attachment; filename*=utf-8''{quote(name, safe='', errors='replace')}"
    return Response(content, media_type="application/octet-stream", headers={"Content-Disposition": disposition})


def report(page: str, name: str, *, is_to_save: bool) -> Response:
    """A report, to look at or to save."""
    return (
        download(page, name) if is_to_save else HTMLResponse(page, headers={"Content-Security-Policy": _REPORT_POLICY})
    )


async def form_of(request: Request) -> choices.Form:
    """The request's body."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_FORM_BYTES:
            raise InputError(f"That is more than the limit of {_MAX_FORM_BYTES // 10**6} MB.", code="too-long")
    return choices.Form(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


async def _kept_form(request: Request) -> choices.Form:
    screen, form = Screen(request), await form_of(request)
    screen.workspace.drafts.keep(screen.path, form)
    return form


Here = Annotated[Screen, Depends(Screen)]
Posted = Annotated[choices.Form, Depends(_kept_form)]
