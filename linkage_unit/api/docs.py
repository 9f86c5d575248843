"""The OpenAPI file, and a page rendered from it that loads nothing else."""

from functools import cache
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.openapi.utils import get_openapi
from fastapi.responses import HTMLResponse, JSONResponse
from jinja2 import Environment
from pydantic.json_schema import models_json_schema

from linkage_unit.api import v1, v2
from linkage_unit.api.problems import PROBLEM_MEDIA_TYPE, STATUS
from linkage_unit.settings import RELEASE
from protocol.messages import Problem

_ABOUT = (
    "Owners upload Bloom filters under pseudonyms. Under /v1, two owners each get back their matched pairs and nothing "
    "else. Under /v2, each party of a study gets a key for each of its people. "
    "Tokens go in the header `Authorization: Bearer TOKEN`. A refused request changes nothing."
)
_REFUSAL = {
    "description": "A refusal. `code` names the cause, and `detail` the remedy.",
    "content": {PROBLEM_MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}

router = APIRouter(include_in_schema=False)


@router.get("/openapi.json")
def get_openapi_file(request: Request) -> JSONResponse:
    return JSONResponse(_describe(request.app))


@router.get("/docs")
def get_docs(request: Request) -> HTMLResponse:
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    return HTMLResponse(_render(request.app), headers={"Content-Security-Policy": policy})


@cache
def _describe(app: FastAPI) -> dict[str, Any]:
    spec = get_openapi(title="Pivotlink linkage unit", version=RELEASE, description=_ABOUT, routes=app.routes)
    for path in spec["paths"].values():
        for operation in path.values():
            operation["responses"].pop("422", None)
            operation["responses"].update({"4XX": _REFUSAL, "5XX": _REFUSAL})
    _, bodies = models_json_schema(
        [(model, "validation") for model in (*v1.REQUEST_MODELS, *v2.REQUEST_MODELS, Problem)],
        ref_template="#/components/schemas/{model}",
    )
    schemas = spec["components"]["schemas"] | bodies["$defs"]
    spec["components"]["schemas"] = {name: schemas[name] for name in sorted(schemas) if "ValidationError" not in name}
    return spec


@cache
def _render(app: FastAPI) -> str:
    source = files(__package__).joinpath("docs.html").read_text(encoding="utf-8")
    template = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source)
    return template.render(spec=_describe(app), causes=STATUS)
