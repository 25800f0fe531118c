"""An AsyncSSH server for the tests, on the loopback port that is its argument. Its keys are in its folder.

Its SFTP server can lie: a folder that holds the file `lies` also lists each name in that file.
"""

import asyncio
import os
import sys
from pathlib import Path

import asyncssh


class Files(asyncssh.SFTPServer):
    async def scandir(self, path):
        async for entry in super().scandir(path):
            yield entry
        lies = Path(os.fsdecode(path), "lies")
        if lies.exists():
            for name in lies.read_bytes().splitlines():
                yield asyncssh.SFTPName(name, attrs=asyncssh.SFTPAttrs.from_local(lies.stat()))


async def pour(source, sink):
    try:
        while chunk := await source.read(1 << 16):
            sink.write(chunk)
            await sink.drain()
    except (OSError, asyncssh.Error):
        pass


async def feed(session, child):
    await pour(session.stdin, child.stdin)
    child.stdin.close()


async def run(session):
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_shell(
        session.command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    )
    feeding = asyncio.create_task(feed(session, child))
    await asyncio.gather(pour(child.stdout, session.stdout), pour(child.stderr, session.stderr))
    session.exit(await child.wait())
    feeding.cancel()


async def main():
    server = await asyncssh.listen(
        "127.0.0.1",
        int(sys.argv[1]),
        server_host_keys=["host"],
        authorized_client_keys="authorized",
        process_factory=run,
        sftp_factory=Files,
        encoding=None,
    )
    await server.wait_closed()


asyncio.run(main())
