"""A folder that is served on loopback as S3 would serve it, with a delay before each answer."""

import os
import re
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import get_context
from unittest import mock

from tests.servers import ENVIRONMENT

DELAY = 0.02


class Objects(SimpleHTTPRequestHandler):
    """moto reads a whole object for each range of it, which would be most of what is timed."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_GET(self):
        time.sleep(DELAY)
        if not os.path.isfile(path := self.translate_path(self.path)):
            return self.send_error(404)
        size = os.path.getsize(path)
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        start, stop = (int(asked[1]), min(int(asked[2] or size) + 1, size)) if asked else (0, size)
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", stop - start)
        self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{size}")
        self.send_header("Last-Modified", self.date_time_string(os.path.getmtime(path)))
        self.send_header("ETag", f'"{size}"')
        self.end_headers()
        if self.command == "GET":
            with open(path, "rb") as file:
                self.connection.sendfile(file, start, stop - start)

    do_HEAD = do_GET


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def served(folder):
    """The endpoint at which each subfolder is a bucket. Another process answers."""
    with Server(("127.0.0.1", 0), partial(Objects, directory=folder)) as server:
        process = get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        with mock.patch.dict(os.environ, ENVIRONMENT, AWS_ENDPOINT_URL=endpoint):
            yield endpoint
        process.kill()
