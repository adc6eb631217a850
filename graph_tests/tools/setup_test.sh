#!/usr/bin/env bash
# Runs set_up of tools/setup.sh in a copy, with stand-ins for the package managers, which install nothing.
set -euo pipefail
repository=$(cd "$(dirname "$0")/../.." && pwd -P)
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"
status=0

mkdir tools bin
cp "$repository/tools/setup.sh" tools
cp "$repository/environment.yml" .
# stand_in NAME SCRIPT
stand_in() { printf '#!%s\n%s\n' "$BASH" "$2" >"bin/$1" && chmod +x "bin/$1"; }
for tool in awk cat cksum dirname env mkdir rm sed touch tr true; do stand_in "$tool" "exec '$(type -P "$tool")' \"\$@\""; done
stand_in uname 'echo x86_64'
stand_in id 'echo 1000'
stand_in dpkg-query 'exit 1'
# shellcheck disable=SC2016 # the stand-in expands these
creating='echo "created with ${*:6}" && mkdir -p "$5"'

# expect SETTING IS_DEBIAN PATTERN: the pattern matches what set_up prints, followed by "used" and the compiler, or by "failed".
expect() {
  local output
  # shellcheck disable=SC2016
  output=$(env -i PATH="$scratch/bin" HOME="$scratch" DODIFF_SETUP="$1" "$BASH" -c \
    'set -u; source tools/setup.sh; is_debian() { '"$2"'; }; set_up && echo "used ${CXX:-the system}" || echo failed' 2>&1)
  # shellcheck disable=SC2053 # it is a pattern
  [[ $output == $3 ]] && return
  echo "DODIFF_SETUP=$1: expected '$3', got '$output'"
  status=1
}

expect none false 'used the system'
expect brew false 'DODIFF_SETUP must be*failed'
expect auto false '*needs micromamba, mamba or conda*failed'
expect apt true '*As root, run: apt-get install g++*failed'

stand_in sudo 'exec "$@"'
stand_in apt-get 'echo "apt-get $*"'
expect auto true '*apt-get install*libhwy-dev*used the system'

# An environment that was left half made is not used.
stand_in conda "$creating; exit 1"
expect conda true '*created*failed'
stand_in conda "$creating"
stand_in apt-get 'exit 100'
expect auto true '*could not be installed*created with --override-channels --channel conda-forge *xbyak*used */environment-*/bin/*g++'
expect auto true 'used */environment-*/bin/*g++'

echo '  - another' >>environment.yml
expect auto false '*created with*another*used */bin/*g++'
stand_in uname 'echo aarch64'
expect auto false '*created with*nlohmann_json zlib*used */bin/*g++'
exit "$status"
