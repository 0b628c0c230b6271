"""A stand-in for GitHub's Actions API and its file storage, on two loopback ports."""

import hashlib
import io
import json
import threading
import zipfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit
from xml.sax.saxutils import quoteattr

TOKEN = "made-up-" + "token"
REPOSITORY = {"id": 7, "full_name": "acme/shop", "default_branch": "main"}
START = datetime(2026, 3, 1, tzinfo=UTC)


@contextmanager
def serving(answer, tls=None):
    """`answer(request)` gives the status, the headers and the body. Yields the server's address."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            self.do_GET()

        def do_PATCH(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def sha(number):
    return hashlib.sha1(str(number).encode()).hexdigest()


def junit(outcomes):
    """As pytest writes it by default, from {"tests.test_a::test_b": a failure's message, or None}."""
    cases = "".join(
        f"<testcase classname={quoteattr(group)} name={quoteattr(name)} time='0.5'>"
        f"{f'<failure message={quoteattr(message)}/>' if message else ''}</testcase>"
        for test_id, message in outcomes.items()
        for group, _, name in [test_id.partition("::")]
    )
    return f"<testsuites><testsuite name='pytest' tests='{len(outcomes)}'>{cases}</testsuite></testsuites>"


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


class StandIn:
    def __init__(self):
        self.runs, self.attempts, self.artifacts, self.zips = {}, {}, [], {}
        self.repository = dict(REPOSITORY)
        # Each request's path and its Authorization header.
        self.api_log, self.storage_log = [], []
        # Answers to give, once each, in place of the true one to the first request whose path holds the text.
        self.troubles = []
        self.page_size = 100

    def run(self, commit, at=START, title="A change", reruns=(), **fields):
        run = {
            "id": 9000 + len(self.runs),
            "event": "push",
            "status": "completed",
            "head_sha": commit,
            "head_branch": "main",
            "head_commit": {"message": title, "author": {"name": "Writer", "email": "writer@example.org"}},
            "head_repository": {"id": REPOSITORY["id"]},
            "path": ".github/workflows/tests.yml",
            "created_at": at.isoformat(),
        } | fields
        for number, start in enumerate([at, *reruns], 1):
            self.attempts[run["id"], number] = run | {"run_attempt": number, "run_started_at": start.isoformat()}
            self.runs[run["id"]] = self.attempts[run["id"], number]
        return run

    def artifact(self, run, name, files, after=timedelta(minutes=5), **fields):
        number = len(self.artifacts) + 1
        self.zips[number] = files if isinstance(files, bytes) else zipped(files)
        made = datetime.fromisoformat(run["created_at"]) + after
        facts = {"id": number, "name": name, "size_in_bytes": len(self.zips[number]), "expired": False}
        self.artifacts.append(facts | {"created_at": made.isoformat(), "workflow_run": {"id": run["id"]}} | fields)
        return number

    @contextmanager
    def started(self):
        with serving(self._api) as self.url, serving(self._storage) as self.storage_url:
            yield self

    def _storage(self, request):
        self.storage_log.append((request.path, request.headers["Authorization"]))
        return self._trouble(request) or (200, {}, self.zips[int(request.path.split("/")[2])])

    def _trouble(self, request):
        for trouble in self.troubles:
            if trouble[0] in request.path:
                self.troubles.remove(trouble)
                return trouble[1:]
        return None

    def _api(self, request):
        self.api_log.append((request.path, request.headers["Authorization"]))
        if trouble := self._trouble(request):
            return trouble
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {}, {"message": "Bad credentials"}
        url = urlsplit(request.path)
        if url.path.startswith("/repos/acme/old-name"):
            return 301, {"Location": self.url + request.path.replace("old-name", "shop")}, {}
        match url.path.removeprefix("/api/v3").removeprefix("/repos/acme/shop").split("/")[1:]:
            case []:
                return 200, {}, self.repository
            case ["actions", "artifacts"]:
                return self._page(url, "artifacts", self.artifacts[::-1])
            case ["actions", "runs"]:
                return self._page(url, "workflow_runs", list(self.runs.values())[::-1])
            case ["actions", "runs", run] if int(run) in self.runs:
                return 200, {}, self.runs[int(run)]
            case ["actions", "runs", run, "attempts", number]:
                return 200, {}, self.attempts[int(run), int(number)]
            case ["actions", "artifacts", number, "zip"]:
                return 302, {"Location": f"{self.storage_url}/blob/{number}/?signature=abc"}, b""
        return 404, {}, {"message": "Not Found"}

    def _page(self, url, field, rows):
        query = {name: int(values[0]) for name, values in parse_qs(url.query).items()}
        size, page = min(query.get("per_page", 30), self.page_size), query.get("page", 1)
        link = {"Link": f'<{self.url}{url.path}?per_page={size}&page={page + 1}>; rel="next"'}
        body = {"total_count": len(rows), field: rows[(page - 1) * size : page * size]}
        return 200, link if page * size < len(rows) else {}, body
