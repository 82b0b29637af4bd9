# shellcheck shell=bash
# Sourced by the model servers. Sets $cache, $files and $model, a small model that can call tools.
files=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/korch-real
model=$cache/smollm2-360m.gguf
mkdir -p "$cache"

# once NAME COMMAND...: runs an install step unless it has finished before. Parallel callers wait.
once() {
  local mark=$cache/$1.done
  shift
  (
    flock 9
    [[ -e $mark ]] || { "$@" >&2; touch "$mark"; }
  ) 9>"$mark.lock"
}

# conda_install NAME SPEC: puts a conda-forge package in $cache/NAME.
conda_install() {
  once "$1" micromamba create --quiet --yes --prefix "$cache/$1" --override-channels -c conda-forge "$2"
}

install_converter() {
  python3 -m venv "$cache/converter"
  "$cache/converter/bin/pip" install --quiet --disable-pip-version-check \
    gguf huggingface_hub ml_dtypes numpy safetensors mypy ruff
}

once converter install_converter
once smollm2-360m env HF_HUB_CACHE="$cache/hub" "$cache/converter/bin/python" "$files/to_gguf.py" \
  HuggingFaceTB/SmolLM2-360M-Instruct "$model"
