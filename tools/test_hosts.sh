#!/usr/bin/env bash
# Runs the examples of real hosts and their tests, outside the checkout, each in an environment of its own.
#
#   tools/test_hosts.sh [openmm | ray_serve ...]
#
# openmm needs micromamba, and builds for conda-forge's PyTorch 2.7. The environments are kept in $WORK.
set -euo pipefail
cd "$(dirname "$0")/.."
work=${WORK:-${TMPDIR:-/tmp}/torchgraft-hosts}
(($#)) || set -- openmm ray_serve
tools/install_packages.sh

create_environment() { # NAME FOLDER
  case $1 in
    openmm) micromamba create -qy -p "$2" -c conda-forge python=3.10 pip 'openmm-torch=1.5.1=cpu*' 'pytorch=2.7.1=cpu*' ;;
    ray_serve) python3 -m venv "$2" && "$2/bin/pip" install -q "$(grep '^torch==' requirements-dev.txt)" 'ray[serve]==2.61.0' ;;
    *) echo "There is no example of $1." >&2 && exit 2 ;;
  esac
  grep -E '^(pytest|setuptools)\b' requirements-dev.txt | "$2/bin/pip" install -qr /dev/stdin
}

for name; do
  bin=$work/$name/environment/bin tree=$work/$name/tree run=$work/$name/run
  [[ -x $bin/pytest ]] || create_environment "$name" "${bin%/bin}"
  rm -rf "$run"
  mkdir -p "$tree" "$run"
  git ls-files -z | xargs -0 cp --parents --update -t "$tree"
  CMAKE_GENERATOR=Ninja PYTHON=$bin/python "$tree/tools/build_wheel.sh" "$run"
  "$bin/pip" uninstall -qy torchgraft
  "$bin/pip" install -q "$run"/*.whl
  cp "examples/$name"/*.py "$run"
  (cd "$run" && "$bin/pytest" -s)
done
