# shellcheck shell=bash
# Sourced by the model servers. Sets $cache, $files and $model, a small model that can call tools.
files=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=.ci/services/install.sh
source "$files/../install.sh"
model=$cache/smollm2-360m.gguf

install_converter() {
  python3 -m venv "$cache/converter"
  "$cache/converter/bin/pip" install --quiet --disable-pip-version-check \
    gguf huggingface_hub ml_dtypes numpy safetensors mypy ruff
}

once converter install_converter
once smollm2-360m env HF_HUB_CACHE="$cache/hub" "$cache/converter/bin/python" "$files/to_gguf.py" \
  HuggingFaceTB/SmolLM2-360M-Instruct "$model"
