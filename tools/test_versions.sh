#!/usr/bin/env bash
# Builds and tests a copy of this tree against other PyTorch builds, each in an environment of its own.
#
#   tools/test_versions.sh [2.7 | 2.14 | newest | conda-forge ...]
#
# conda-forge needs micromamba. The environments take about 7 GB each, and are kept in $WORK for the next run.
set -euo pipefail
cd "$(dirname "$0")/.."
work=${WORK:-${TMPDIR:-/tmp}/torchgraft-versions}
(($#)) || set -- 2.7 2.14 newest conda-forge
tools/install_packages.sh

create_environment() { # NAME FOLDER
  case $1 in
    conda-forge) micromamba create -qy -p "$2" -c conda-forge python=3.12 pip pytorch-cpu ;;
    newest) python3 -m venv "$2" && "$2/bin/pip" install -q torch ;;
    *) python3 -m venv "$2" && "$2/bin/pip" install -q "torch==$1.*" ;;
  esac
  grep -v '^torch==' requirements-dev.txt | "$2/bin/pip" install -qr /dev/stdin
}

# The tests make their models with names that PyTorch 2.16 has taken out of torch.jit.
restore_public_names() { # FOLDER
  "$1/bin/python" - <<'END'
import torch

if not hasattr(torch.jit, "script"):
    with open(torch.jit.__file__, "a") as module:
        print("from torch.jit._freeze import freeze, optimize_for_inference", file=module)
        print("from torch.jit._script import interface, script, script_method", file=module)
        print("from torch.jit._serialization import load, save", file=module)
        print("from torch.jit._trace import trace, trace_module", file=module)
END
}

for name; do
  environment=$work/$name/environment tree=$work/$name/tree
  [[ -x $environment/bin/pytest ]] || create_environment "$name" "$environment"
  mkdir -p "$tree"
  git ls-files -z | xargs -0 cp --parents --update -t "$tree"
  (
    cd "$tree"
    CMAKE_GENERATOR=Ninja CMAKE_ARGS=-DTORCHGRAFT_BUILD_TESTS=ON "$environment/bin/pip" install -q --no-build-isolation -e .
    cmake --build build/cmake --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
    ctest --test-dir build/cmake --output-on-failure
    "$environment/bin/python" -m torchgraft demo >/dev/null
    restore_public_names "$environment"
    "$environment/bin/python" -m pytest -q
    echo "$name: PyTorch $(cat torchgraft/built_for.txt) passed"
  )
done
