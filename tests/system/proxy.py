"""A proxy on loopback that speaks HTTP and SOCKS 5. Whatever host it is asked for, it connects to 127.0.0.1."""

import base64
import select
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit

# Loopback, by a name that is not known to be loopback, so that the proxy variables apply to it.
HOST = "127.1"


class Proxy(socketserver.ThreadingTCPServer):
    """It wants `credentials`, if set, and refuses everybody with the HTTP status `refusal`, if set."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.place = f"127.0.0.1:{self.server_address[1]}"
        self.credentials = self.refusal = None
        self.speaks_socks = True
        self.connections = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        with suppress(OSError):
            first = self.rfile.read(1)
            if first == b"\x16":  # a TLS handshake
                self.request.recv(2**16)
                self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            elif first == b"\5" and self.server.speaks_socks:
                self._socks()
            else:
                self._http(first)

    def _http(self, head):
        while (line := self.rfile.readline()).strip():
            head += line
        if not line:
            return
        method, target, _ = head.decode().split(" ", 2)
        wanted = self.server.credentials
        is_stranger = wanted and base64.b64encode(wanted.encode()) not in head
        if status := 407 if is_stranger else self.server.refusal:
            if length := head.lower().partition(b"content-length: ")[2].partition(b"\r")[0]:
                self.request.recv(int(length), socket.MSG_WAITALL)
            self.wfile.write(f"HTTP/1.1 {status} No {wanted}\r\nContent-Length: 0\r\n\r\n".encode())
        elif method == "CONNECT":
            self._join(int(target.rpartition(":")[2]), reply=b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            url = urlsplit(target)
            request = head.replace(f"http://{url.netloc}".encode(), b"", 1) + b"Connection: close\r\n\r\n"
            self._join(url.port, request=request)

    def _socks(self):
        self._counted()
        self.wfile.write(b"\5\2" if self.server.credentials else b"\5\0")
        if self.server.credentials:
            if not self.rfile.read(1):
                return
            is_known = b":".join([self._counted(), self._counted()]).decode() == self.server.credentials
            self.wfile.write(b"\1\0" if is_known else b"\1\1")
        if request := self.request.recv(512):
            self._join(int.from_bytes(request[-2:]), reply=b"\5\0\0\1" + bytes(6))

    def _counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def _join(self, port, reply=b"", request=b""):
        self.server.connections += 1
        with socket.create_connection(("127.0.0.1", port)) as unit:
            self.wfile.write(reply)
            unit.sendall(request)
            other = {unit: self.request, self.request: unit}
            while data := (sender := select.select(list(other), [], [])[0][0]).recv(2**16):
                other[sender].sendall(data)
