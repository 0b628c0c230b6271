"""A proxy in front of the test S3 server that fails on demand and, by default, lists two objects to a page."""

import threading
from collections import Counter
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

_ERRORS = {
    "throttled": (503, "SlowDown"),
    "failed": (500, "InternalError"),
    "denied": (403, "AccessDenied"),
    "expired": (400, "ExpiredToken"),
    "contended": (409, "ConditionalRequestConflict"),
}


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault_for(self.command, self.path)
        self.server.seen.update(filter(None, [fault, "continuation-token" in self.path and "further pages"]))
        if fault in _ERRORS:
            status, code = _ERRORS[fault]
            error = f"<Error><Code>{code}</Code><Message>On purpose.</Message></Error>".encode()
            self.answer(status, [("Content-Length", str(len(error)))], error)
            return
        upstream = HTTPConnection(self.server.upstream)
        path = f"{self.path}&max-keys={self.server.page}" if "list-type=2" in self.path else self.path
        upstream.request(self.command, path, body, {k: v for k, v in self.headers.items() if k.lower() != "expect"})
        reply = upstream.getresponse()
        content = reply.read()
        upstream.close()
        if fault == "reply lost":
            self.close_connection = True
        elif fault == "cut short":
            self.close_connection = True
            self.answer(reply.status, reply.getheaders(), content[:-1])
        else:
            self.answer(reply.status, reply.getheaders(), content)

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        with suppress(ConnectionError):  # A client may drop requests that it no longer needs.
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def proxied(endpoint, fault_for, page=2):
    """`fault_for(method, path)` answers None, a key of _ERRORS, "reply lost" or "cut short"."""
    with _Server(("127.0.0.1", 0), _Relay) as server:
        server.upstream, server.fault_for, server.seen = urlsplit(endpoint).netloc, fault_for, Counter()
        server.page, server.endpoint = page, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
