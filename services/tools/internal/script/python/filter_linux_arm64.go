package python

import "golang.org/x/sys/unix"

const architecture = unix.AUDIT_ARCH_AARCH64

// The older forms of allowed calls, which some C libraries still use.
var (
	olderAllowed = []uint32{unix.SYS_NANOSLEEP}
	olderGuarded []guardedCall
)
