# shellcheck shell=sh
# What a compiled query may call, beside the programs themselves.

# A Compose file can include others from a git server or a registry, which Compose would download.
export COMPOSE_EXPERIMENTAL_GIT_REMOTE=false COMPOSE_EXPERIMENTAL_OCI_REMOTE=false

# FILE...: the lines of those under 64 KiB. A file that claims to be empty could block.
scout_small_files() {
  command find -H "$@" -prune -type f -size +0 -size -128 -exec grep -ah '' {} + 2>/dev/null
}

# QUOTED_GREP_ARGUMENTS FILE...: the real zgrep is a script that has let file names write files.
scout_zgrep() (
  arguments=$1 status=1
  shift
  [ $# -gt 0 ] || set -- -
  [ $# -eq 1 ] || arguments="-H $arguments"
  for file; do
    command gzip -cdf -- "$file" | eval "command grep --label=\"\$file\" $arguments" && status=0
  done
  exit $status
)

# FOLDER SUBCOMMAND ARGUMENT...: git without the programs that a repository's own settings can
# name, without fetching what a partial clone lacks, and without refreshing the index.
scout_git() (
  cd "$1" || exit
  shift
  export GIT_OPTIONAL_LOCKS=0 GIT_NO_LAZY_FETCH=1 GIT_ALLOW_PROTOCOL=none
  filters=$(command git config --name-only --get-regexp '^filter\.') || [ $? -eq 1 ] || exit
  set -f
  IFS='
'
  for key in $filters; do
    case $key in
    *=*) echo "git: the setting $key cannot be turned off" >&2 && exit 1 ;;
    *) set -- -c "$key=" "$@" ;;
    esac
  done
  command git --no-pager -c core.fsmonitor= -c core.hooksPath=/dev/null \
    -c diff.autoRefreshIndex=false -c diff.submodule=short -c status.submoduleSummary=false \
    -c log.showSignature=false -c gpg.program=false -c gpg.openpgp.program=false \
    -c gpg.ssh.program=false -c gpg.x509.program=false "$@"
)
