# shellcheck shell=bash
# Sourced by the scripts that install something. Sets $cache.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/korch-real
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

# debian_install [PROGRAM:]PACKAGE...: installs each package whose program is missing.
debian_install() {
  local need missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  for need; do
    command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update >&2
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2
}

# conda_install NAME SPEC...: puts conda-forge packages in $cache/NAME.
conda_install() {
  once "$1" micromamba create --quiet --yes --prefix "$cache/$1" --override-channels -c conda-forge "${@:2}"
}
