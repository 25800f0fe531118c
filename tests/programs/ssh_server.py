"""An AsyncSSH server for the tests, on the loopback port that is its argument. Its keys are in its folder.

Its SFTP server can lie: a folder that holds the file `lies` also lists each name in that file. And it
can do without modes: the file `modes` in its folder holds `refuse` or `ignore`.
"""

import asyncio
import os
import sys
from pathlib import Path

import asyncssh


def without_mode(attributes):
    if Path("modes").exists() and attributes.permissions is not None:
        if Path("modes").read_text() == "refuse":
            raise asyncssh.SFTPOpUnsupported("SETSTAT unsupported")
        attributes.permissions = None
    return attributes


class Files(asyncssh.SFTPServer):
    def setstat(self, path, attrs):
        return super().setstat(path, without_mode(attrs))

    def fsetstat(self, file_obj, attrs):
        return super().fsetstat(file_obj, without_mode(attrs))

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
