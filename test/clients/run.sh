#!/usr/bin/env bash
# Checks the archive, the clients, the OpenAPI file and deploy/ from outside. Arguments go to pytest.
# Needs Go, Python, Node, a JDK with Maven, micromamba, curl and jq, and installs the rest.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=examples/clients/python
tools=$PWD/.tools/clients
export PATH=$PWD/$python/.venv/bin:$tools/bin:$PATH CGO_ENABLED=0
export MAVEN_OPTS="${MAVEN_OPTS:-} -XX:TieredStopAtLevel=1 -XX:+UseSerialGC" # for a short build

rm -rf .tools/dist
# With paths left in, the build shares its cache with every other.
TRIMPATH=false DIST=.tools/dist VERSION=v0.0.0-test make --silent dist PLATFORMS="$(go env GOOS)/$(go env GOARCH)" &
jobs=($!)
{ make --silent -C examples/clients python && pip install --quiet --disable-pip-version-check --no-compile -r test/clients/requirements.txt; } &
jobs+=($!)
make --silent -C examples/clients typescript java &
jobs+=($!)
[[ -d $tools ]] || micromamba create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge \
  grpcurl temporalio-cli kubernetes-client docker-compose
for job in "${jobs[@]}"; do wait "$job"; done

ruff check --no-cache $python/*.py test/clients
MYPYPATH=$python:test/clients mypy --strict --explicit-package-bases --follow-imports=silent $python/*.py test/clients
(cd examples/clients/typescript && node_modules/.bin/biome check --line-width=120 client.ts)
shellcheck examples/clients/*.sh test/clients/run.sh
PYTHONPATH=$python pytest --quiet -p no:cacheprovider test/clients "$@"
