# The other scripts source this file. It enters a temporary directory and clones HEAD to ./source.
set -euo pipefail
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
git clone --quiet "$checkout" source
export PIP_DISABLE_PIP_VERSION_CHECK=1

# create_venv NAME PYTHON: create a virtual environment and print the path of its interpreter.
create_venv() {
    "$2" -m venv "$scratch/$1"
    echo "$scratch/$1/bin/python"
}
