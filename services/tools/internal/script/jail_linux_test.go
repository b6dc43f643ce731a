package script_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestPythonJail(t *testing.T) {
	t.Setenv("CRATE_TOKEN", "hidden")
	folder := t.TempDir()
	file := filepath.Join(folder, "ledger")
	require.NoError(t, os.WriteFile(file, []byte("kept"), 0o666))
	inherited, err := unix.Open(file, unix.O_RDWR, 0)
	require.NoError(t, err)
	defer unix.Close(inherited)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	bystander := exec.CommandContext(t.Context(), "sleep", "600")
	require.NoError(t, bystander.Start())
	t.Cleanup(func() { _ = bystander.Wait() })
	args := fmt.Sprintf(`{"folder":%q,"file":%q,"port":%d,"pid":%d}`, folder, file, listener.Addr().(*net.TCPAddr).Port, bystander.Process.Pid)

	b := newBench(t, python)
	for _, attempt := range []string{
		"open(file).read()",
		"open(file, 'a')",
		"os.open(file, os.O_RDONLY | os.O_TRUNC)",
		"open(folder + '/new', 'w')",
		"os.listdir(folder)",
		"os.remove(file)",
		"os.chmod(file, 0)",
		"import socket; socket.socket().connect(('127.0.0.1', port))",
		"import socket; socket.socket(socket.AF_UNIX).bind(folder + '/socket')",
		"os.fork() or os._exit(0)",
		"os.execv(sys.executable, ['python3', '-c', ''])",
		"os.kill(pid, 15)",
		"open(f'/proc/{pid}/environ')",
		"import fcntl; fcntl.fcntl(os.open(os.__file__, 0), fcntl.F_SETOWN, pid)",
		"import resource; resource.prlimit(pid, resource.RLIMIT_NOFILE)",
	} {
		response := b.run(t, example{code: "import os, sys\n" + attempt, args: args})
		assert.Regexp(t, "^line 2: PermissionError", response.GetError(), attempt)
	}
	b.expect(t,
		example{code: fmt.Sprintf("import ctypes\nctypes.CDLL(None).ptrace(%d, pid, 0, 0)", unix.PTRACE_SEIZE), args: args, output: "-1"},
		example{code: "import os\ndict(os.environ)", output: "{}"},
		example{code: "import resource\nresource.setrlimit(resource.RLIMIT_AS, (1, 1))", error: "line 2: ValueError"},
		// Its one descriptor is its own reply, and spoiling that harms no other script.
		example{code: "import os\nlen([n for n in range(64) if os.path.exists(n)])", output: "1"},
		example{code: "import os\n[os.write(n, b'junk') for n in range(64) if os.path.exists(n)]", error: "the script's interpreter stopped"},
		example{code: "1", output: "1"},
	)
	kept, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, "kept", string(kept))
}

func TestPythonIsRefusedWithoutAJail(t *testing.T) {
	b := newBench(t, python)
	interpreter, err := strconv.Unquote(b.run(t, example{code: "import sys\nsys.executable"}).GetOutput())
	require.NoError(t, err)

	// A python3 to which every call of Landlock fails, as on an older kernel.
	folder := t.TempDir()
	fake := filepath.Join(folder, "python3")
	require.NoError(t, os.WriteFile(fake, []byte(strings.Join([]string{
		"#!" + interpreter,
		"import ctypes, sys, types",
		"sys.executable = __file__",
		"ctypes.CDLL = lambda *a, **k: types.SimpleNamespace(syscall=lambda *a: -1, prctl=lambda *a: 0)",
		"exec(sys.argv[-1])",
	}, "\n")), 0o755))
	t.Setenv("PATH", folder)

	b = newBench(t, python)
	const reason = "Python scripts cannot run here: their jail needs Linux 5.13"
	assert.Contains(t, b.check(t, "1").GetError(), reason)
	b.expect(t, example{code: "1", error: reason})
}
