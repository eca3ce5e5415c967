"""An S3 server on loopback, behind a proxy that counts, delays and spoils its answers."""

import http.client
import logging
import os
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

KEY, SECRET = "dummy-key-id", "dummy-secret-value"
ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:0",
}
"""Under it, no S3 client finds real credentials or leaves this machine."""


class Proxy(ThreadingHTTPServer):
    daemon_threads, request_queue_size = True, 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream, self.delay, self.sent, self.faults = port, 0, [], []
        """``faults`` are what befalls the next requests: each None, 503, "drop" or "short"."""
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.options = {"key": KEY, "secret": SECRET, "endpoint_url": self.endpoint}

    def handle_error(self, *_):
        pass

    @property
    def system(self):
        import s3fs

        return s3fs.S3FileSystem(**self.options, use_listings_cache=False)


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def answer(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = proxy.faults.pop(0) if proxy.faults else None
        time.sleep(proxy.delay)
        if fault in (503, "drop"):
            self.close_connection = True
            return self.send_error(503) if fault == 503 else None
        upstream = http.client.HTTPConnection("127.0.0.1", proxy.upstream)
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        upstream.request(self.command, self.path, body, headers)
        response = upstream.getresponse()
        content = response.read()
        upstream.close()
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        if response.getheader("Content-Length") is None:
            self.send_header("Content-Length", len(content))
        self.end_headers()
        self.close_connection = fault == "short"
        proxy.sent.append(len(content))
        return self.wfile.write(content[: len(content) // 2] if fault == "short" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


@contextmanager
def s3_server():
    """The proxy of a server that has the bucket ``data``."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with Proxy(server.get_host_and_port()[1]) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        with mock.patch.dict(os.environ, ENVIRONMENT | {"AWS_ENDPOINT_URL": proxy.endpoint}):
            proxy.system.mkdir("data")
            yield proxy
        proxy.shutdown()
    server.stop()
