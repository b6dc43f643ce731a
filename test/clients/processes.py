"""Runs commands and servers for the tests."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CLIENTS = ROOT / "examples/clients"


def environment(extra: dict[str, str] | None = None) -> dict[str, str]:
    """Leaves out the caller's own settings, since every flag is also a variable."""
    return {name: value for name, value in os.environ.items() if not name.startswith("AGENTSTEP_")} | (extra or {})


def run(*command: str | Path, cwd: Path = ROOT, env: dict[str, str] | None = None, succeeds: bool = True) -> str:
    """Returns standard output, or standard error for a command that must fail."""
    done = subprocess.run(command, cwd=cwd, env=environment(env), capture_output=True, text=True, timeout=600, check=False)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout if succeeds else done.stderr


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def listening(port: int, *command: str | Path, cwd: Path) -> Iterator[None]:
    with subprocess.Popen(command, cwd=cwd, env=environment()) as process:
        try:
            deadline = time.monotonic() + 60
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert process.poll() is None and time.monotonic() < deadline, f"{command[0]} did not start"
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


@dataclass
class Server:
    http: str
    grpc: str
    key: str

    def env(self) -> dict[str, str]:
        return {"AGENTSTEP_SERVER": self.grpc, "AGENTSTEP_TOKEN": self.key}


@contextmanager
def serving(binary: Path, folder: Path, scopes: str | None) -> Iterator[Server]:
    """Serves the clients' config, whose only provider is a script. With no scopes, authentication is off."""
    key = run(binary, "keys", "create", "test", "--tenant", "default", "--scope", scopes, cwd=folder).strip() if scopes else ""
    port = free_port()
    server = Server(f"127.0.0.1:{port}", f"127.0.0.1:{free_port()}", key)
    flags = ["--http", server.http, "--grpc", server.grpc, *(["--auth"] if key else [])]
    with listening(port, binary, "serve", "--config", CLIENTS / "agentstep.yaml", *flags, cwd=folder):
        run("curl", "--silent", "--fail", "--retry", "20", "--retry-delay", "1", f"http://{server.http}/readyz")
        yield server
