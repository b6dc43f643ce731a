#!/usr/bin/env bash
# Runs a command while a local llama.cpp server serves a small model. The command
# gets AGENTSTEP_LIVE_URL (without /v1) and AGENTSTEP_LIVE_MODEL.
#
#   LIVE_MODEL  SmolLM2 repository on Hugging Face to download and convert
#   LIVE_GGUF   GGUF file to serve instead, with its own chat template
set -euo pipefail

die() {
  echo "with-model.sh: $*" >&2
  exit 1
}

(($#)) || die "usage: with-model.sh COMMAND..."
here=$(dirname "${BASH_SOURCE[0]}")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/agentstep-live
mkdir -p "$cache"

server=$(command -v llama-server || echo "$cache/llama/bin/llama-server")
if [[ ! -x $server ]]; then
  command -v micromamba >/dev/null ||
    die "put llama-server on PATH, or micromamba to install it from conda-forge"
  # Pinned because API coverage and tool-call parsing change between builds.
  micromamba create -qy -r "$cache/mamba" -p "$cache/llama" \
    --override-channels -c conda-forge 'llama.cpp=9222=cpu*' >&2
fi

# Greedy sampling on one slot keeps runs as repeatable as they can be, and the
# token cap ends a small model's loops.
flags=(--jinja --temp 0 --parallel 1 --ctx-size 8192 --n-predict 512)
if [[ -n ${LIVE_GGUF:-} ]]; then
  gguf=$LIVE_GGUF
  [[ -f $gguf ]] || die "LIVE_GGUF: no such file: $gguf"
  model=$(basename "$gguf" .gguf)
else
  model=${LIVE_MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}
  gguf=$cache/${model//\//--}.gguf
  # One thread is enough at this size, and several stall on a busy machine.
  flags+=(--chat-template-file "$here/tools.jinja" --threads 1)
  if [[ ! -f $gguf ]]; then
    python3 -m venv "$cache/venv"
    "$cache/venv/bin/pip" install -q --no-cache-dir --disable-pip-version-check \
      -r "$here/requirements.txt" >&2
    HF_HUB_CACHE=$cache/hub "$cache/venv/bin/python" "$here/to_gguf.py" "$model" "$gguf.$$" >&2
    mv "$gguf.$$" "$gguf" # An interrupted conversion must not look finished.
  fi
fi

log=$(mktemp "$cache/server.log.XXXXXX")
"$server" --model "$gguf" --alias "$model" --host 127.0.0.1 --port 0 "${flags[@]}" >"$log" 2>&1 &
pid=$!
trap 'kill "$pid" 2>/dev/null || true; wait "$pid" || true; mv "$log" "$cache/server.log"' EXIT

deadline=$((SECONDS + 120))
# The kernel picks a free port, and only the log says which.
until url=$(grep -Eom1 'http://127\.0\.0\.1:[1-9][0-9]*' "$log") &&
  curl -fs --noproxy '*' --max-time 5 -o /dev/null "$url/health"; do
  if ! kill -0 "$pid" 2>/dev/null || ((SECONDS > deadline)); then
    cat "$log" >&2
    die "llama-server did not become healthy"
  fi
  sleep 0.2
done

AGENTSTEP_LIVE_URL=$url AGENTSTEP_LIVE_MODEL=$model "$@"
