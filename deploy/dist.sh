#!/usr/bin/env bash
# Writes an archive for each OS/ARCH given, and their checksums, to $DIST (default: dist).
set -euo pipefail
cd "$(dirname "$0")/.."
version=${VERSION:-$(git describe --tags --always --dirty)}
mkdir -p "${DIST:=dist}"
dist=$(cd "$DIST" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
export CGO_ENABLED=0

build() { go build -trimpath="${TRIMPATH:-true}" -ldflags "-s -w -X main.version=$version" -o "$1/" ./cmd/agentstep; }

build "$stage"
mkdir "$stage/completions"
for shell in bash zsh fish powershell; do
  "$stage/agentstep" completion "$shell" >"$stage/completions/agentstep.${shell/powershell/ps1}"
done

for platform; do
  name=agentstep-$version-${platform/\//-}
  GOOS=${platform%/*} GOARCH=${platform#*/} build "$stage/$name"
  cp -R LICENSE README.md "$stage/completions" "$stage/$name"
  if [[ $platform == windows/* ]]; then
    rm -f "$dist/$name.zip"
    (cd "$stage" && zip -qr "$dist/$name.zip" "$name")
  else
    tar -C "$stage" -czf "$dist/$name.tar.gz" "$name"
  fi
done
cd "$dist"
shasum -a 256 "agentstep-$version"-* | tee SHA256SUMS
