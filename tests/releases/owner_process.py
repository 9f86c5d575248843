"""A script that makes calls on whichever `data_owner` is on its path: a line of JSON in, and a line of JSON out."""

import json
import sys
from contextlib import suppress
from unittest.mock import patch

import httpx
from pydantic_core import to_json

import data_owner

PACKAGES = ("data_owner", "protocol", "plumbing")


class InterruptError(Exception):
    """Stands for Ctrl-C."""


def call(function, arguments, options):
    """`link` is interrupted at the first note or step that starts with the option `until`.

    With `until_route`, it is interrupted just before the first request whose path has those words.
    """
    if until := options.pop("until", None):

        def watch(words, _share=None):
            if words.startswith(until):
                raise InterruptError

        options |= {"on_note": watch, "on_progress": watch}
    route, send = options.pop("until_route", None), httpx.Client.send

    def send_or_stop(client, request, **how):
        if route and route in request.url.path:
            raise InterruptError
        return send(client, request, **how)

    with suppress(InterruptError), patch.object(httpx.Client, "send", send_or_stop):
        return getattr(data_owner, function)(*arguments, **options)


for line in sys.stdin:
    try:
        answer = {"returned": call(*json.loads(line))}
    except data_owner.PivotlinkError as error:
        answer = {"raised": f"{type(error).__name__}: {error}"}
    answer["files"] = [module.__file__ for name, module in sys.modules.items() if name.split(".")[0] in PACKAGES]
    sys.stdout.buffer.write(to_json(answer, fallback=lambda _frame: None) + b"\n")
    sys.stdout.flush()
