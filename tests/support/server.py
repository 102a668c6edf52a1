"""An HTTP file server on the loopback address, with fault injection."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest


@dataclass
class Server:
    """Each GET consumes one of `faults`: a status code such as 503, "truncate" or "corrupt"."""

    url: str = ""
    requests: list = field(default_factory=list)
    faults: list = field(default_factory=list)

    @property
    def downloaded(self):
        """The path of each GET request."""
        return [path for method, path in self.requests if method == "GET"]


@contextmanager
def serve(directory):
    """Serve the files of `directory`, and yield a `Server`."""
    server = Server()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            fault = server.faults.pop(0) if server.faults else None
            content = self.send_headers(fault if isinstance(fault, int) else None)
            if fault == "truncate":
                content = content[: len(content) // 2]
            elif fault == "corrupt":
                content = bytes(len(content))
            if content:
                self.wfile.write(content)

        def do_HEAD(self):
            self.send_headers()

        def send_headers(self, error_status=None):
            """Return the requested file's content, which is empty after an error."""
            name = unquote(self.path).lstrip("/")
            server.requests.append((self.command, name))
            path = Path(directory, name)
            if error_status or not path.is_file():
                self.send_error(error_status or 404)
                return b""
            content = path.read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def log_message(self, *_):
            pass

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http_server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("no_proxy", "127.0.0.1")
        server.url = f"http://127.0.0.1:{http_server.server_port}"
        thread = threading.Thread(target=http_server.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        try:
            yield server
        finally:
            http_server.shutdown()
            thread.join()
