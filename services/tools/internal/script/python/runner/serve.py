"""Forks a jailed process for each request.

This process never holds a request or a reply, so no script finds another's in its memory.
"""

import contextlib
import gc
import importlib
import os
import select
import signal
import sys
from typing import NoReturn

import answer
import jail

REQUESTS, REPLIES = 0, 1
# The first three need shared libraries, which the jail hides. The others are common and slow to load.
PRELOADED = ("binascii", "zlib", "pyexpat", "_strptime", "hashlib")


def main() -> None:
    # A terminal signals the whole group, while the server may still be finishing its runs.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Whatever started the server may have left files open, and the jail only guards opening.
    os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    for name in PRELOADED:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    ruleset = jail.make_ruleset()
    gc.freeze()  # or each child's collector would copy every page

    if fork_into_jail(ruleset) == 0:
        os._exit(0)
    if os.wait()[1] != 0:
        sys.exit(1)  # the child has said why
    os.write(REPLIES, bytes(4))
    while True:
        serve_one(ruleset)


def fork_into_jail(ruleset: int) -> int:
    child = os.fork()
    if child == 0:
        jail.enter(ruleset)
    return child


def serve_one(ruleset: int) -> None:
    # A file of its own, passed on once the child is gone, keeps a script from answering for the next.
    reply_file = os.memfd_create("reply")
    child = fork_into_jail(ruleset)
    if child == 0:
        serve_in_child(reply_file)
    status = wait_for(child)
    size = os.fstat(reply_file).st_size
    if status != 0 or size == 0:
        sys.exit(signal.strsignal(-status) if status < 0 else "it exited without a result")
    os.write(REPLIES, size.to_bytes(4, "big"))
    sent = 0
    while sent < size:
        sent += os.sendfile(REPLIES, reply_file, sent, size - sent)
    os.close(reply_file)


def serve_in_child(reply_file: int) -> NoReturn:
    try:
        request = sys.stdin.buffer.read(int.from_bytes(sys.stdin.buffer.read(4), "big"))
        for descriptor in range(3):
            os.close(descriptor)
        answer.answer(request, reply_file)
    finally:
        os._exit(1)


def wait_for(child: int) -> int:
    """Returns the child's exit code, and kills it first if the server hangs up."""
    ended = os.pidfd_open(child)
    events = select.poll()
    events.register(ended, select.POLLIN)
    events.register(REQUESTS, select.POLLHUP)
    events.poll()
    os.close(ended)
    os.kill(child, signal.SIGKILL)  # nothing to a child that has ended
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
