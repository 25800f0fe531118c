"""Checks on system calls that the sandbox traps. Each must pass with and without it. The argument names one."""

import ctypes
import errno
import os
import select
import signal
import socket
import subprocess
import sys
import threading

LOOPBACK = "127.0.0.1"


def full_listener():
    """A listener whose queue is full, so that the next connection to it hangs, and what fills it."""
    server = socket.create_server((LOOPBACK, 0), backlog=0)
    return server, socket.create_connection(server.getsockname())


def nonblocking_connect_returns_at_once():
    server, _filler = full_listener()
    client = socket.socket()
    client.setblocking(False)
    assert client.connect_ex(server.getsockname()) == errno.EINPROGRESS
    assert client.connect_ex(server.getsockname()) == errno.EALREADY
    server.accept()
    assert select.select([], [client], [], 50)[1]
    assert client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == 0
    assert [client.connect_ex(server.getsockname()) for _ in range(2)] == [0, errno.EISCONN]


def a_socket_keeps_its_options_its_copies_and_its_epoll_set():
    for family, address in (socket.AF_INET, (LOOPBACK, 0)), (socket.AF_UNIX, "kept"):
        server, client, watcher = socket.socket(family), socket.socket(family), select.epoll()
        server.bind(address)
        server.listen()
        client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        copy = client.dup()
        watcher.register(client, select.EPOLLIN)
        client.connect(server.getsockname())
        accepted = server.accept()[0]
        accepted.send(b"x")
        assert watcher.poll(50) == [(client.fileno(), select.EPOLLIN)]
        assert copy.recv(1) == b"x" and client.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        client.close()
        copy.close()
        assert accepted.recv(1) == b""
    os.remove("kept")


def a_signal_interrupts_a_blocking_connect():
    server, _filler = full_listener()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        socket.socket().connect(server.getsockname())
    except KeyboardInterrupt:
        # An uninterrupted call would have ended only by timing out, with another error first.
        assert sys.exc_info()[1].__context__ is None
    else:
        raise AssertionError("it connected")


def a_restarting_signal_does_not():
    server, _filler = full_listener()
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    if os.fork() == 0:
        select.select([], [], [], 0.5)
        server.accept()
        os._exit(0)
    client = socket.socket()
    address = socket.AF_INET.to_bytes(2, sys.byteorder) + server.getsockname()[1].to_bytes(2, "big")
    address += socket.inet_aton(LOOPBACK) + bytes(8)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    # Python's own `connect` would hide an EINTR.
    assert ctypes.CDLL(None).connect(client.fileno(), address, len(address)) == 0
    assert client.getpeername() == server.getsockname()


def interrupted(call):
    """Makes a call that blocks, until a signal ends it."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        call()
    except KeyboardInterrupt:
        return True
    return False


def an_interrupted_unix_connect_is_called_off():
    server, filler, client = (socket.socket(socket.AF_UNIX) for _ in range(3))
    server.bind("busy")
    server.listen(0)
    filler.connect("busy")
    assert all(interrupted(lambda: client.connect("busy")) for _ in range(3))
    server.accept()
    assert not select.select([server], [], [], 0.3)[0]
    client.connect("busy")
    client.send(b"x")
    assert server.accept()[0].recv(1) == b"x"
    os.remove("busy")


def an_interrupted_open_of_a_fifo_leaves_no_reader():
    os.mkfifo("fifo")
    assert interrupted(lambda: os.open("fifo", os.O_RDONLY))
    try:
        os.open("fifo", os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        assert error.errno == errno.ENXIO
    else:
        raise AssertionError("it has a reader")
    threading.Thread(target=lambda: os.write(os.open("fifo", os.O_WRONLY), b"x")).start()
    assert os.read(os.open("fifo", os.O_RDONLY), 1) == b"x"
    os.remove("fifo")


def a_dying_child_does_not_interrupt_the_next_kill():
    signal.signal(signal.SIGCHLD, lambda *_: None)
    for _ in range(50):
        children = [subprocess.Popen(["sleep", "60"]) for _ in range(3)]
        for child in children:
            os.kill(child.pid, signal.SIGTERM)
        assert [child.wait() for child in children] == [-signal.SIGTERM] * 3


def errors_are_the_kernels():
    def failure(action, *arguments):
        try:
            action(*arguments)
        except OSError as error:
            return error.errno

    server = socket.create_server((LOOPBACK, 0))
    address = server.getsockname()
    assert failure(socket.socket().bind, address) == errno.EADDRINUSE
    assert failure(socket.create_connection(address).connect, address) == errno.EISCONN
    assert failure(socket.socket(socket.AF_UNIX).connect, "missing") == errno.ENOENT
    assert failure(socket.socket(socket.AF_UNIX).listen) == errno.EINVAL
    assert failure(os.chmod, "missing", 0o600) == errno.ENOENT
    server.close()
    assert failure(socket.socket().connect, address) == errno.ECONNREFUSED


def threads_connect_at_once():
    server, answers = socket.create_server((LOOPBACK, 0), backlog=512), []

    def ask():
        for _ in range(40):
            with socket.create_connection(server.getsockname()) as client:
                answers.append(client.recv(1))

    threads = [threading.Thread(target=ask) for _ in range(8)]
    for thread in threads:
        thread.start()
    for _ in range(320):
        server.accept()[0].send(b"x")
    for thread in threads:
        thread.join()
    assert answers == [b"x"] * 320


def closed_sockets_are_let_go():
    for _ in range(3000):
        socket.socket().close()
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        address = probe.getsockname()
    with socket.create_server(address):
        socket.create_connection(address)


def an_undumpable_program_is_served():
    set_dumpable = 4
    assert ctypes.CDLL(None).prctl(set_dumpable, 0, 0, 0, 0) == 0
    os.umask(0o177)
    server = socket.socket(socket.AF_UNIX)
    server.bind("agent")
    server.listen()
    socket.socket(socket.AF_UNIX).connect("agent")
    assert (server.getsockname(), os.stat("agent").st_mode & 0o777) == ("agent", 0o600)
    os.chmod("agent", 0o400)
    os.remove("agent")


globals()[sys.argv[1]]()
