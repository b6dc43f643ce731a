"""Confines a process for good: Landlock for files, seccomp for the rest."""

import ctypes
import os
import resource
import signal
import struct
import sys
import zoneinfo

import settings

# The same numbers on amd64 and arm64.
LANDLOCK_CREATE_RULESET, LANDLOCK_ADD_RULE, LANDLOCK_RESTRICT_SELF = 444, 445, 446
RULE_PATH_BENEATH = 1
READ_FILE, READ_DIR = 1 << 2, 1 << 3
# Those of Landlock's first version. What later ones add, seccomp already refuses.
ALL_FILE_RIGHTS = (1 << 13) - 1
PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 1, 4, 22, 38
SECCOMP_MODE_FILTER = 2

libc = ctypes.CDLL(None, use_errno=True)
syscall, prctl = libc.syscall, libc.prctl


def call(function: "ctypes._NamedFuncPointer", *arguments: "int | bytes") -> int:
    # Both functions are variadic, and the kernel wants unused arguments to be zero.
    padded = (*arguments, 0, 0, 0, 0)[:5]
    result: int = function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in padded))
    if result < 0:
        cause = os.strerror(ctypes.get_errno())
        raise OSError(f"their jail needs Linux 5.13 or later, with Landlock and seccomp enabled ({cause})")
    return result


def allow(ruleset: int, path: str, rights: int) -> None:
    descriptor = os.open(path, os.O_PATH)
    call(syscall, LANDLOCK_ADD_RULE, ruleset, RULE_PATH_BENEATH, struct.pack("=Qi", rights, descriptor))
    os.close(descriptor)


def make_ruleset() -> int:
    """Returns rules that show the standard library and the time zones, and nothing else."""
    ruleset = call(syscall, LANDLOCK_CREATE_RULESET, struct.pack("=Q", ALL_FILE_RIGHTS), 8)
    for folder in filter(os.path.isdir, (*sys.path, *zoneinfo.TZPATH)):
        allow(ruleset, folder, READ_DIR)
        for entry in os.scandir(folder):
            if entry.name != "site-packages" and not entry.is_symlink():
                allow(ruleset, entry.path, READ_FILE)
    return ruleset


def enter(ruleset: int) -> None:
    call(prctl, PR_SET_PDEATHSIG, signal.SIGKILL)
    call(prctl, PR_SET_DUMPABLE, 0)
    for kind, most in (
        (resource.RLIMIT_AS, settings.MAX_MEMORY),
        (resource.RLIMIT_FSIZE, settings.MAX_REPLY),
        (resource.RLIMIT_NOFILE, 64),
    ):
        inherited = resource.getrlimit(kind)[1]
        limit = most if inherited == resource.RLIM_INFINITY else min(most, inherited)
        resource.setrlimit(kind, (limit, limit))
    call(prctl, PR_SET_NO_NEW_PRIVS, 1)
    call(syscall, LANDLOCK_RESTRICT_SELF, ruleset)
    os.close(ruleset)
    address = ctypes.cast(ctypes.c_char_p(settings.SYSCALL_FILTER), ctypes.c_void_p).value
    call(prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, struct.pack("HP", len(settings.SYSCALL_FILTER) // 8, address))
