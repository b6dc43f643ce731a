//go:build amd64 || arm64

package python

import (
	"encoding/binary"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// allowed lets a process compute, tell the time and read what Landlock shows it. No call here
// makes a socket, a process or a thread, changes a file, or reaches another process.
var allowed = []uint32{
	unix.SYS_READ, unix.SYS_PREAD64, unix.SYS_WRITE, unix.SYS_CLOSE, unix.SYS_LSEEK,
	unix.SYS_GETDENTS64, unix.SYS_GETCWD, unix.SYS_FSTAT, unix.SYS_NEWFSTATAT,
	unix.SYS_BRK, unix.SYS_MMAP, unix.SYS_MREMAP, unix.SYS_MUNMAP, unix.SYS_MPROTECT, unix.SYS_FUTEX,
	unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_RESTART_SYSCALL, unix.SYS_SETITIMER,
	unix.SYS_CLOCK_GETTIME, unix.SYS_CLOCK_GETRES, unix.SYS_GETTIMEOFDAY, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_PSELECT6,
	unix.SYS_GETRANDOM, unix.SYS_GETPID, unix.SYS_GETTID, unix.SYS_UNAME, unix.SYS_EXIT, unix.SYS_EXIT_GROUP,
}

// guardedCall is allowed unless one of its arguments has a forbidden bit.
type guardedCall struct{ number, argument, forbidden uint32 }

// Before Linux 6.2, Landlock lets a file that may be read be truncated.
const changesFile = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC

var guarded = []guardedCall{
	{unix.SYS_OPENAT, 2, changesFile},
	// Past the first four commands come those that signal other processes or lock their files.
	{unix.SYS_FCNTL, 1, ^uint32(3)},
}

// syscallFilter returns a seccomp program, as the kernel takes it, that fails every other call with EPERM.
func syscallFilter() ([]byte, error) {
	const numberAt, architectureAt, argumentsAt = 0, 4, 16 // in struct seccomp_data
	allow := bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	refuse := bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: architectureAt, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: architecture, SkipTrue: 1},
		refuse,
		bpf.LoadAbsolute{Off: numberAt, Size: 4},
	}
	for _, number := range slices.Concat(allowed, olderAllowed) {
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: number, SkipFalse: 1}, allow)
	}
	for _, call := range slices.Concat(guarded, olderGuarded) {
		program = append(program,
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: call.number, SkipFalse: 4},
			bpf.LoadAbsolute{Off: argumentsAt + 8*call.argument, Size: 4}, // the low half, which is all of an int
			bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: call.forbidden, SkipTrue: 1},
			allow,
			refuse,
		)
	}
	assembled, err := bpf.Assemble(append(program, refuse))
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.NativeEndian, assembled)
}
