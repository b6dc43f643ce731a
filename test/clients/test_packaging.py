"""Uses the archive and `go install` as a new user would, and gives deploy/ to the tools that read it."""

import json
import re
from pathlib import Path

import pytest
from processes import ROOT, run


def assert_init_and_run_work(binary: Path, folder: Path) -> None:
    advice = run(binary, "init", "project", cwd=folder)
    [command] = re.findall(r"^ +agentstep (.*)", advice, re.MULTILINE)
    assert '"total": 7.80' in run(binary, *command.split(), cwd=folder / "project")
    run(binary, "check", cwd=folder / "project")
    assert "already exists" in run(binary, "init", "project", cwd=folder, succeeds=False)


def test_the_archive(binary: Path, tmp_path: Path) -> None:
    run("shasum", "--check", "SHA256SUMS", cwd=ROOT / ".tools/dist")
    assert run(binary, "--version") == "agentstep version v0.0.0-test\n"
    assert "CGO_ENABLED=0" in run("go", "version", "-m", binary)
    assert "agentstep" in run("bash", "-ec", '. "$0"; complete -p agentstep', binary.parent / "completions/agentstep.bash")
    assert run(binary, "__complete", "runs", "wa").startswith("watch")
    assert_init_and_run_work(binary, tmp_path)


def test_go_install_from_a_fresh_clone(tmp_path: Path) -> None:
    run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    run("go", "install", "-buildvcs=auto", "./cmd/agentstep", cwd=tmp_path / "clone", env={"GOBIN": str(tmp_path)})
    run("rm", "-rf", tmp_path / "clone")
    assert run(tmp_path / "agentstep", "--version").startswith("agentstep version v")
    assert_init_and_run_work(tmp_path / "agentstep", tmp_path)


def assert_serve_has_flags(binary: Path, settings: str) -> None:
    """A variable that names no flag would be ignored without a word."""
    variables = set(re.findall(r"AGENTSTEP_([A-Z_]+)", settings)) - {"SECRET_KEY"}
    flags = {name.lower().replace("_", "-") for name in variables} | set(re.findall(r"- --([a-z-]+)", settings))
    assert flags and flags <= set(re.findall(r"--([a-z-]+)", run(binary, "serve", "--help")))


@pytest.mark.parametrize("variant", ["base", "istio"])
def test_kubernetes_manifests(variant: str, binary: Path, tmp_path: Path) -> None:
    rendered = tmp_path / "rendered.yaml"
    rendered.write_text(run("kubectl", "kustomize", f"deploy/kubernetes/{variant}"))
    run("kubernetes-validate", "--strict", rendered)
    assert_serve_has_flags(binary, rendered.read_text())


def test_the_compose_file(binary: Path) -> None:
    secrets = {"POSTGRES_PASSWORD": "password", "AGENTSTEP_SECRET_KEY": "0" * 64}
    rendered = json.loads(run("docker-compose", "--file=deploy/compose.yaml", "config", "--format=json", env=secrets))
    assert_serve_has_flags(binary, " ".join(rendered["services"]["agentstep"]["environment"]))
