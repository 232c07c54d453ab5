#!/bin/sh
# usage: install.sh FOLDER. Installs each peer into its own environment there. Needs uv and micromamba.
# The peers get the Python of the project's .venv, so that no tool gains from a quicker interpreter.
set -eu
python=$(realpath "$(dirname "$0")/../../.venv/bin/python")
mkdir -p "$1" && cd "$1"
peer() {
    name=$1 && shift
    uv venv --quiet --clear --python "$python" "$name"
    uv pip install --quiet --compile-bytecode --python "$name" "$@"
}
peer inspect inspect-ai==0.3.299 openai
peer deepeval deepeval==4.3.1 openai
peer pydantic pydantic-evals==2.85.0 'pydantic-ai-slim[openai]==2.85.0' logfire
[ -d node ] || micromamba create --quiet --yes -p "$PWD/node" -c conda-forge nodejs=24
PATH="$PWD/node/bin:$PATH" npm install --prefix promptfoo --ignore-scripts --no-audit --no-fund promptfoo@0.126.0
