"""A model hub on loopback, which is out of order until it is told otherwise."""

import hashlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

COMMIT = "1" * 40


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, _, rest = self.path.removeprefix("/tiny/").partition("/resolve/")
        file = self.server.folder / name / rest.partition("/")[2]
        status, body, headers = 404, b"", {"x-error-code": "EntryNotFound"}
        if self.server.is_away:
            status, headers = 503, {"retry-after": 0}  # or the hub's client backs off for 23 s
        elif rest and file.is_file():
            status, body = 200, file.read_bytes()
            headers = {"etag": hashlib.sha256(body).hexdigest()}
        elif "/tree/" in self.path:
            status, body, headers = 200, b"[]", {}
        self.send_response_only(status)
        for name, value in {**headers, "x-repo-commit": COMMIT, "content-length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


class Hub(ThreadingHTTPServer):
    """It has each model under `folder` as tiny/NAME."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.is_away = folder, True
        self.url = f"http://127.0.0.1:{self.server_port}"
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
