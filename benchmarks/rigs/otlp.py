"""An OTLP receiver on loopback, over HTTP and gRPC, built on the protocol's own definitions."""

from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from typing import NamedTuple

import grpc
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

_REQUESTS = {
    "/v1/traces": trace_service_pb2.ExportTraceServiceRequest,
    "/v1/metrics": ExportMetricsServiceRequest,
    "/v1/logs": ExportLogsServiceRequest,
}


def attributes_of(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


class Received(NamedTuple):
    """`item` is a span, a metric or a log record."""

    service: str
    instance: str
    item: object


class Receiver(trace_service_pb2_grpc.TraceServiceServicer):
    """With `silent` it takes requests and never answers, like a collector that has hung."""

    def __init__(self, silent=False):
        self.requests, self._answering = [], Event()
        if not silent:
            self._answering.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                receiver.requests.append(_REQUESTS[self.path].FromString(body))
                receiver._answering.wait()
                self.send_response(200)
                self.send_header("content-length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._grpc = grpc.server(ThreadPoolExecutor(1))
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(self, self._grpc)
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self.grpc_url = f"http://127.0.0.1:{self._grpc.add_insecure_port('127.0.0.1:0')}"

    def Export(self, request, context):
        self.requests.append(request)
        return trace_service_pb2.ExportTraceServiceResponse()

    def spans(self):
        return self._items("spans", "spans")

    def metrics(self):
        return self._items("metrics", "metrics")

    def events(self):
        return self._items("logs", "log_records")

    def _items(self, signal, field):
        return [
            Received(names["service.name"], names["service.instance.id"], item)
            for request in list(self.requests)
            for group in getattr(request, f"resource_{signal}", ())
            for names in [attributes_of(group.resource)]
            for scope in getattr(group, f"scope_{signal}")
            for item in getattr(scope, field)
        ]

    def __enter__(self):
        Thread(target=self._http.serve_forever, args=[0.05], daemon=True).start()
        self._grpc.start()
        return self

    def __exit__(self, *_):
        self._answering.set()
        self._http.shutdown()
        self._http.server_close()
        self._grpc.stop(None).wait()
