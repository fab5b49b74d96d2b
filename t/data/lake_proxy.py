"""A proxy on loopback, in front of the tests' MinIO, that fails when told to.

A fault is [pattern, kind, period]: it strikes every period-th request whose
"METHOD path" matches.  Its kind is an HTTP status to answer with, "lose" to
pass the request on and drop the answer, or "hang" to keep it until the faults
are next set.  "refuse conditions" and "ignore conditions" are stores that have
no If-None-Match.

MinIO lists unfinished uploads only by their whole key, so the proxy answers a
listing by prefix itself, as S3 would.
"""

import collections
import http.client
import http.server
import re
import threading
import urllib.parse


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def answer(self, status, headers, body):
        self.send_response(status)
        for name, value in headers:
            if name.lower() in ("etag", "content-range"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def pass_on(self, body):
        connection = http.client.HTTPConnection(self.server.target)
        headers = {k: v for k, v in self.headers.items() if k != "Expect"}
        connection.request(self.command, self.path, body, headers)
        response = connection.getresponse()
        answer = response.status, response.getheaders(), response.read()
        connection.close()
        if self.command in ("PUT", "POST") and response.status == 200:
            self.server.note_write(self.path, body)
        self.server.note_upload(self.command, self.path, answer)
        return answer

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        released = self.server.released
        fault = self.server.fault_for(f"{self.command} {self.path}")

        if fault is None and self.path.endswith("&uploads="):
            self.answer(200, [], self.server.list_uploads())
        elif fault is None:
            self.answer(*self.pass_on(body))
        elif fault == "refuse conditions" and "If-None-Match" in self.headers:
            self.answer(501, [], b"<Error><Code>NotImplemented</Code></Error>")
        elif fault == "ignore conditions" and "If-None-Match" in self.headers:
            status, headers, answer = self.pass_on(body)
            self.answer(200 if status == 412 else status, headers, answer)
        elif fault in ("refuse conditions", "ignore conditions"):
            self.answer(*self.pass_on(body))
        elif isinstance(fault, int):
            self.answer(fault, [], b"<Error><Code>SlowDown</Code></Error>")
        else:
            self.close_connection = True
            if fault == "lose":
                self.pass_on(body)
            else:
                released.wait()

    do_GET = do_PUT = do_POST = do_DELETE = serve


class Proxy(http.server.ThreadingHTTPServer):
    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Handler)
        self.target = target
        self.faults = []
        self.seen = collections.Counter()
        self.released = threading.Event()
        self.written = {}
        self.counts = {"overwritten": 0, "parts": 0, "unfinished": 0}
        self.uploads = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        """Workers are killed in the middle of requests."""

    def set_faults(self, faults):
        self.faults = faults
        self.seen.clear()
        self.released.set()
        self.released = threading.Event()

    def fault_for(self, request):
        for index, (pattern, kind, period) in enumerate(self.faults):
            if re.search(pattern, request):
                self.seen[index] += 1
                if (self.seen[index] - 1) % int(period) == 0:
                    self.counts[str(kind)] = self.counts.get(str(kind), 0) + 1
                    return kind
        return None

    def note_write(self, path, body):
        name, _, query = path.partition("?")
        if query.startswith("partNumber"):
            self.counts["parts"] += 1
        elif not query and not name.endswith(("/fence", "/repcoord-owner")):
            self.counts["overwritten"] += self.written.setdefault(name, hash(body)) != hash(body)

    def note_upload(self, method, path, answer):
        name, _, query = path.partition("?")
        status, _, body = answer
        if status == 200 and query == "uploads=":
            self.uploads[name] = re.search(rb"<UploadId>.*</UploadId>", body)[0]
        elif status in (200, 204) and method != "PUT" and query.startswith("uploadId"):
            self.uploads.pop(name, None)
        self.counts["unfinished"] = len(self.uploads)

    def list_uploads(self):
        return b"".join(
            b"<Upload><Key>%b</Key>%b</Upload>"
            % (urllib.parse.unquote_to_bytes(name.split("/", 2)[2]), upload)
            for name, upload in self.uploads.items()
        )
