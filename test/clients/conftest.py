import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from processes import ROOT, Server, serving


@pytest.fixture(scope="session")
def binary(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The binary from the archive that run.sh built, unpacked outside the checkout."""
    folder = tmp_path_factory.mktemp("archive")
    [archive] = (ROOT / ".tools/dist").glob("*.tar.gz")
    shutil.unpack_archive(archive, folder)
    [found] = folder.glob("*/agentstep")
    return found


@pytest.fixture(scope="session")
def server(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    with serving(binary, tmp_path_factory.mktemp("server"), "read,run,approve,inline") as started:
        yield started
