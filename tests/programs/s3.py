"""An S3 server for the tests: moto, behind a switch for the faults that real stores have.

It works in its folder. Each request adds a line to `requests`. The key `reader` may only read. The file `fault` holds:

- `fail`, `stall`, or `blip`, which fails for three seconds
- `mute`: write, and then report a failure
- `throttled`: take one write a second to each object
- `careless`: ignore conditions
- `unquoted`: know an ETag only without its quotes
- `stubborn`: know no ETag
"""

import sys
import threading
import time
from pathlib import Path

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

moto = create_backend_app("s3")
# moto checks a condition and then writes, in two steps. S3 does both at once.
one_at_a_time = threading.Lock()
last_written = {}


def refuse(start_response, status):
    start_response(status, [("Content-Length", "0")])
    return [b""]


def serve(request, start_response):
    fault = Path("fault").read_text().strip() if Path("fault").exists() else ""
    writes = request["REQUEST_METHOD"] not in ("GET", "HEAD")
    with Path("requests").open("a") as log:
        log.write(f"{request['REQUEST_METHOD']} {request['PATH_INFO']} {request.get('CONTENT_LENGTH') or 0}\n")
    if writes and "Credential=reader/" in request.get("HTTP_AUTHORIZATION", ""):
        return refuse(start_response, "403 Forbidden")
    if fault == "stall":
        time.sleep(10)
    if fault in ("fail", "stall") or (fault == "blip" and time.time() < Path("fault").stat().st_mtime + 3):
        return refuse(start_response, "503 Slow Down")
    if fault == "throttled" and writes:
        if time.time() < last_written.get(request["PATH_INFO"], 0) + 1:
            return refuse(start_response, "429 Too Many Requests")
        last_written[request["PATH_INFO"]] = time.time()
    tag = request.get("HTTP_IF_MATCH")
    if tag and (fault == "stubborn" or (fault == "unquoted" and '"' in tag)):
        return refuse(start_response, "412 Precondition Failed")
    if tag and fault == "unquoted":
        request["HTTP_IF_MATCH"] = f'"{tag}"'
    if fault == "careless":
        request.pop("HTTP_IF_MATCH", None)
        request.pop("HTTP_IF_NONE_MATCH", None)
    with one_at_a_time:
        if fault == "mute" and writes:
            Path("fault").unlink()
            list(moto(request, lambda *_: None))
            return refuse(start_response, "500 Internal Server Error")
        return list(moto(request, start_response))


make_server("127.0.0.1", int(sys.argv[1]), serve, threaded=True).serve_forever()
