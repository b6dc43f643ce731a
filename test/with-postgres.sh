#!/usr/bin/env bash
# Runs a command with AGENTSTEP_TEST_POSTGRES set to a fresh PostgreSQL on loopback, if
# `make test-deps` has installed one.
set -euo pipefail
home="$(cd "$(dirname "$0")/.." && pwd)/.tools/postgres"
if [[ -n "${AGENTSTEP_TEST_POSTGRES:-}" || ! -x "$home/bin/postgres" ]]; then
  exec "$@"
fi

scratch=$(mktemp -d)
as_owner=()
if [[ $EUID == 0 ]]; then
  # PostgreSQL refuses to run as root, and another user may not be able to read the checkout.
  cp -a "$home" "$scratch/postgres"
  chown nobody "$scratch"
  home=$scratch/postgres as_owner=(runuser -u nobody --)
fi
# A script, so that the chaos test can call it too.
pg_ctl=$scratch/pg_ctl
printf '#!/usr/bin/env bash\ncd %q && exec %s --pgdata data --silent --log log "$@"\n' "$scratch" "$(printf '%q ' "${as_owner[@]}" "$home/bin/pg_ctl")" >"$pg_ctl"
chmod +x "$pg_ctl"
trap '"$pg_ctl" --mode immediate stop; rm -rf "$scratch"' EXIT

port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
"$pg_ctl" --options "--username test --auth trust --encoding UTF8 --no-locale --no-sync" initdb
"$pg_ctl" --options "-p $port -k '' -h 127.0.0.1 -N 600" start
AGENTSTEP_TEST_PG_CTL=$pg_ctl AGENTSTEP_TEST_POSTGRES="postgres://test@127.0.0.1:$port/postgres" "$@"
