"""An HTTP relay on loopback, between the owners and a real linkage unit. A test decides what it does to each call."""

import http.client
import json
import re
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def route(self):
        """Such as `PUT /chunks/0`: the path within the project, without its query."""
        path = urlsplit(self.path).path
        if path.startswith(("/v1/projects/", "/v2/projects/")):
            path = "/" + "/".join(path.split("/")[4:])
        return f"{self.method} {path}"


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)

    @classmethod
    def of(cls, document, status=200):
        return cls(status, json.dumps(document).encode())

    def json(self):
        return json.loads(self.body)


class Relay:
    """`behaviour(request)` returns a Reply, or None to drop the connection. By default it is `forward`."""

    def __init__(self, target=None):
        self._target = target
        self._hides_sums = False
        self.behaviour = self.forward
        self._is_closed = threading.Event()
        self.requests = []
        self.replies = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.relay = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._is_closed.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def routes(self):
        return [request.route for request in self.requests]

    @property
    def has_seen_records(self):
        return any("/chunks/" in route for route in self.routes)

    def forward(self, request):
        try:
            with closing(http.client.HTTPConnection(urlsplit(self._target).netloc, timeout=60)) as connection:
                connection.request(request.method, request.path, request.body or None, request.headers)
                response = connection.getresponse()
                headers = {
                    name: value for name in ("Content-Type", "Retry-After") if (value := response.getheader(name))
                }
                body = response.read()
                if self._hides_sums:
                    body = re.sub(rb'"result":\{[^}]*\},', b"", body)
                return Reply(response.status, body, headers)
        except (OSError, http.client.HTTPException):
            return None

    def hang(self, _):
        """A behaviour: never answer."""
        self._is_closed.wait()

    def limit_size(self, behaviour):
        """Treat large requests in this way, and forward the rest."""
        self.behaviour = lambda request: (behaviour if len(request.body) > 2**16 else self.forward)(request)

    def on(self, route, behaviour):
        """Treat one route in this way, and forward the rest."""
        self.behaviour = lambda request: (behaviour if request.route == route else self.forward)(request)

    def hide_sums(self):
        """Statuses then have no sum of the result, as under release 1, so that an edited page passes that check."""
        self._hides_sums = True

    def edit_replies(self, route, edit):
        """Let `edit` change the JSON of one route's replies in place."""

        def edited(request):
            reply = self.forward(request)
            if reply.status != 200:
                return reply
            edit(document := reply.json())
            return Reply.of(document)

        self.on(route, edited)

    def behave(self):
        self.behaviour = self.forward


class _Handler(BaseHTTPRequestHandler):
    def _relay(self):
        relay = self.server.relay
        length = int(self.headers.get("Content-Length", 0))
        headers = {name: self.headers[name] for name in self.headers if name.lower() != "content-length"}
        with suppress(ConnectionError):  # tests kill owners in the middle of calls
            request = Request(self.command, self.path, headers, self.rfile.read(length))
            relay.requests.append(request)
            if reply := relay.behaviour(request):
                relay.replies.append(reply)
                self.send_response(reply.status)
                for name, value in {**reply.headers, "Content-Length": len(reply.body)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(reply.body)

    do_GET = do_PUT = do_POST = do_DELETE = _relay  # noqa: N815

    def log_message(self, *_):
        pass
