"""Puts the XML API of Cloud Storage before fake-gcs-server, which honours generations only in the JSON API.

Its arguments are its own port and that server's. It keeps nothing, and decides nothing.
"""

import json
import sys
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote


class Front(BaseHTTPRequestHandler):
    def translate(self):
        bucket, name = unquote(self.path).lstrip("/").split("/", 1)
        method, path = self.command, f"/storage/v1/b/{bucket}/o/{quote(name, safe='')}"
        if method == "PUT":
            method, path = "POST", f"/upload/storage/v1/b/{bucket}/o?uploadType=media&name={quote(name, safe='')}"
            if condition := self.headers["x-goog-if-generation-match"]:
                path += f"&ifGenerationMatch={condition}"
        elif method == "GET":
            path += "?alt=media"
        server = HTTPConnection("127.0.0.1", int(sys.argv[2]))
        server.request(method, path, self.rfile.read(int(self.headers["Content-Length"] or 0)))
        answer = server.getresponse()
        body, generation = answer.read(), answer.headers["x-goog-generation"]
        if method == "POST" and answer.status == 200:
            body, generation = b"", json.loads(body)["generation"]
        self.send_response(answer.status)
        self.send_header("x-goog-generation", generation or "0")
        self.send_header("ETag", f'"{generation}"')
        self.send_header("Last-Modified", self.date_time_string())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_DELETE = translate


ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Front).serve_forever()
