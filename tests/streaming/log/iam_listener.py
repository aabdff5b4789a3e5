"""Stands in for MSK's IAM listener as far as signing in. A real broker answers the request for versions."""

import json
import socket
import ssl
import struct
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from kafka.errors import SaslAuthenticationFailedError
from kafka.protocol.sasl import (
    SaslAuthenticateRequest,
    SaslAuthenticateResponse,
    SaslHandshakeRequest,
    SaslHandshakeResponse,
)

KEY_ID, SECRET_KEY, REGION = "AKIDEXAMPLE", "not-a-real-key", "eu-west-1"


def _is_signed(claim):
    """By botocore's signer, which kafka-python does not use."""
    request = AWSRequest("GET", f"https://{claim['host']}/", params={"Action": "kafka-cluster:Connect"})
    request.context["timestamp"] = claim["x-amz-date"]
    signer = SigV4QueryAuth(Credentials(KEY_ID, SECRET_KEY), "kafka-cluster", REGION, expires=900)
    signer._modify_request_before_signing(request)
    signed = signer.string_to_sign(request, signer.canonical_request(request))
    return claim["x-amz-signature"] == signer.signature(signed, request)


def _read_frame(file):
    size = file.read(4)
    return size + file.read(int.from_bytes(size))


class _Handler(StreamRequestHandler):
    def handle(self):
        while frame := _read_frame(self.rfile):
            kind, version, number = struct.unpack_from(">hhi", frame, 4)
            if kind == SaslHandshakeRequest.API_KEY:
                reply = SaslHandshakeResponse[version](error_code=0, mechanisms=["AWS_MSK_IAM"])
            elif kind == SaslAuthenticateRequest.API_KEY:
                reply = self._sign_in(json.loads(frame[frame.index(b'{"') : frame.rindex(b"}") + 1]), version)
            else:
                with socket.create_connection(("127.0.0.1", self.server.broker_port)) as broker:
                    broker.sendall(frame)
                    self.wfile.write(_read_frame(broker.makefile("rb")))
                continue
            reply.with_header(correlation_id=number)
            self.wfile.write(reply.encode(header=True, framed=True))

    def _sign_in(self, claim, version):
        self.server.claims.append(claim)
        code, message = (
            (0, None) if _is_signed(claim) else (SaslAuthenticationFailedError.errno, "Access denied")
        )
        return SaslAuthenticateResponse[version](
            error_code=code,
            error_message=message,
            auth_bytes=b'{"version":"2020_10_22"}',
            session_lifetime_ms=0,
        )


class IamListener(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, broker):
        super().__init__(("127.0.0.1", 0), _Handler)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        broker.authority.issue_cert("127.0.0.1").configure_cert(context)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.address, self.broker_port, self.claims = f"127.0.0.1:{self.server_address[1]}", broker.port, []
        Thread(target=self.serve_forever, args=[0.05]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
