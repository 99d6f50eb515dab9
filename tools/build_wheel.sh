#!/usr/bin/env bash
# Builds a manylinux wheel into FOLDER, for the Python and the PyTorch of $PYTHON: tools/build_wheel.sh FOLDER
set -euo pipefail
python=${PYTHON:-python3} wheels=$(realpath -m "${1:?the folder for the wheel}") work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$(dirname "$0")/.."

"$python" -m pip install -q --target "$work/tools" auditwheel==6.8.2 patchelf==0.19.3.0
"$python" -m pip wheel -q --no-deps --no-build-isolation --wheel-dir "$work" .
# It copies RE2 and zstd into the wheel. PyTorch's libraries are to be those that the host has loaded.
PATH=$work/tools/bin:$PATH PYTHONPATH=$work/tools "$python" -m auditwheel repair --wheel-dir "$wheels" \
  --exclude 'libtorch_*.so' --exclude libc10.so "$work"/*.whl
