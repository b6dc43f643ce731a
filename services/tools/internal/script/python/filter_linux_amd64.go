package python

import "golang.org/x/sys/unix"

const architecture = unix.AUDIT_ARCH_X86_64

// The older forms of allowed calls, which some C libraries still use.
var (
	olderAllowed = []uint32{unix.SYS_STAT, unix.SYS_LSTAT, unix.SYS_TIME, unix.SYS_NANOSLEEP, unix.SYS_SELECT}
	olderGuarded = []guardedCall{{unix.SYS_OPEN, 1, changesFile}}
)
