// Package python runs scripts in the host's CPython, under Landlock and seccomp or not at all.
// A worker is an interpreter that has started once and forks a jailed process for each script.
package python

// MemoryLimit bounds a script's address space, the interpreter and its data included.
const MemoryLimit = 512 << 20
