"""An OAuth server on loopback, whose tokens the test broker takes."""

import base64
import json
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import parse_qs, unquote_plus

CLIENT, SECRET = "chat app", "s3:cr+et&é"


def unsigned_token(scope="kafka", seconds=600):
    claims = {"sub": "chat", "scope": scope, "exp": time.time() + seconds}
    parts = (base64.urlsafe_b64encode(json.dumps(own).encode()) for own in ({"alg": "none"}, claims))
    return "".join(f"{part.decode().rstrip('=')}." for part in parts)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        credentials = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        endpoint = self.server
        endpoint.requests += 1
        if list(map(unquote_plus, credentials.split(":"))) != [CLIENT, SECRET]:
            self.send_error(401)
        elif form["grant_type"] != ["client_credentials"]:
            self.send_error(400)
        elif endpoint.is_down:
            self.send_error(503)
        else:
            endpoint.granted.append(unsigned_token(form["scope"][0], endpoint.seconds))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"access_token": endpoint.granted[-1], "expires_in": endpoint.seconds}).encode()
            )

    def log_message(self, *_):
        pass


class TokenEndpoint(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/token"
        self.seconds, self.is_down = 600, False
        self.requests, self.granted = 0, []
        Thread(target=self.serve_forever, args=[0.05]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
