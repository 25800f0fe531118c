"""An API that notes each request in the file `log`. Usage: ADDRESS PORT TOKEN."""

import base64
import http.server
import os
import ssl
import subprocess
import sys


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self, status, body, headers=()):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def serve(self):
        body = self.read_body()
        given = self.headers["Authorization"] or self.headers["X-Api-Key"] or "none"
        login = base64.b64decode(given[6:]).decode() if given.startswith("Basic ") else given
        path, _, query = self.path.partition("?")
        if path.startswith("/repo.git/"):
            return self.serve_git(path, query, body, login)
        with open("log", "a") as log:
            print(f"{self.command} {self.path} {login} {body.decode()}".strip(), file=log)
        if path == "/redirect":
            return self.answer(302, b"", [("Location", query)])
        if path == "/echo":
            return self.answer(200, f"you sent {given}\n".encode(), [("X-Echo", given)])
        return self.answer(200, b"hello\n")

    def serve_git(self, path, query, body, login):
        if not login.endswith(f":{sys.argv[3]}"):
            return self.answer(401, b"", [("WWW-Authenticate", 'Basic realm="git"')])
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": os.getcwd(),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        printed = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True, check=True)
        head, _, content = printed.stdout.partition(b"\r\n\r\n")
        return self.answer(200, content, [line.split(": ", 1) for line in head.decode().splitlines()])

    do_GET = do_POST = do_PUT = do_DELETE = do_TRACE = serve

    def log_message(self, *_):
        pass


server = http.server.ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Handler)
server.handle_error = lambda *_: None
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("cert.pem", "key.pem")
server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()
