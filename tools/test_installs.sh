#!/usr/bin/env bash
# Installs the last commit from a git URL, an sdist and a wheel into a clean environment, and runs the demo.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/install_packages.sh
root=$PWD work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir builds
export TMPDIR=$work/builds CCACHE_BASEDIR=$work/builds # The three builds share their object files.

python3 -m venv environment
bin=$work/environment/bin
"$bin/pip" install -q --no-compile "$(grep '^torch==' "$root/requirements-dev.txt")"

git clone -q "$root" checkout
"$bin/pip" install -q --target packaging build setuptools
PYTHONPATH=$work/packaging "$bin/python" -m build --sdist --no-isolation --outdir dist checkout >/dev/null
"$bin/pip" install -q "setuptools>=77"
PYTHON=$bin/python checkout/tools/build_wheel.sh dist
rm -rf checkout

try() { # SOURCE PATH
  echo "Installing $1"
  PATH=$2 "$bin/pip" install -q --no-cache-dir "$1"
  env -i PATH="$bin" "$bin/python" -m torchgraft demo
  "$bin/pip" uninstall -qy torchgraft
}
try dist/*.whl "$bin" # No compiler can be found.
try dist/*.tar.gz "$PATH"
try "git+file://$root" "$PATH"

python3 -m zipfile --extract dist/*.whl wheel
grep -E '^Requires-Dist: torch==[0-9]+\.[0-9]+\.\*$' wheel/*.dist-info/METADATA
ls dist/*manylinux*.whl wheel/*.dist-info/licenses/licenses/{LLVM,RE2,zstd}.txt
[[ $(readelf --dynamic wheel/torchgraft/*.so) != *LLVM* ]]
echo "All three installs work."
