#!/usr/bin/env bash
# Runs clang-format, clang-tidy, ShellCheck, Ruff and mypy, and reports all that they find.
# Usage: tools/lint.sh [FILE...]   (by default every file that git does not ignore)
set -euo pipefail

files=()
root=$(dirname "$(dirname "$(readlink -f "$0")")")
for file in "$@"; do
  files+=("$(realpath -e --relative-to="$root" -- "$file")")
done
cd "$root"
tools/setup.sh --lint
if (($# == 0)); then
  listed=$(git -c core.quotePath=false ls-files --cached --others --exclude-standard)
  mapfile -t files <<<"$listed"
fi

cpp=() tidied=() shell=() python=() typed=()
for file in "${files[@]}"; do
  [[ -f $file ]] || continue
  case $file in
    # These need the peers, so `tools/compare.sh --check` runs clang-tidy on them.
    tools/compare/*.h | tools/compare/*.cc) cpp+=("$file") ;;
    # Its source finds it through an include folder, and is checked with it.
    tests/consumers/application/own/*) cpp+=("$file") ;;
    *.h | *.cc | *.cu | *.cuh) cpp+=("$file") tidied+=("$file") ;;
    *.sh | .ci/*) shell+=("$file") ;;
    tests/paddle_lite/python/*.py) python+=("$file") ;;
    *.py | *.pyi) python+=("$file") typed+=("$file") ;;
  esac
done

failed=()
check() {
  "$@" || failed+=("${1##*/}")
}

if ((${#shell[@]} > 0)); then
  check shellcheck --external-sources "${shell[@]}"
fi

venv=build/lint-venv
pip_install() {
  [[ -x $venv/bin/pip ]] || python3 -m venv $venv
  $venv/bin/pip install --quiet --disable-pip-version-check "$@"
}

if ((${#python[@]} > 0)); then
  pip_install ruff==0.8.6 mypy==1.14.1
  check $venv/bin/ruff check --quiet "${python[@]}"
  check $venv/bin/ruff format --quiet --diff "${python[@]}"
  ((${#typed[@]} == 0)) || check $venv/bin/mypy --no-error-summary "${typed[@]}"
fi

if ((${#cpp[@]} > 0)); then
  check clang-format --dry-run --Werror "${cpp[@]}"
fi

if ((${#tidied[@]} > 0)); then
  # Between them, these compile every source file.
  builds=(--build build/default --build build/cpu)
  cmake --preset default >/dev/null
  cmake --preset cpu >/dev/null
  if [[ ${tidied[*]} == *paddle_lite/python/* ]]; then
    tools/setup.sh --python
    pip_install nanobind==3.1.0
    cmake --preset cpu -B build/lint-python -DPADDLE_LITE_BUILD_PYTHON=ON \
      -DPython_EXECUTABLE="$PWD/$venv/bin/python" >/dev/null
    builds+=(--build build/lint-python)
  fi
  check tools/tidy.py "${builds[@]}" "${tidied[@]}"
fi

if ((${#failed[@]} > 0)); then
  echo "lint: failed: ${failed[*]}" >&2
  exit 1
fi
echo "lint: ${#cpp[@]} C++, ${#shell[@]} shell and ${#python[@]} Python files are clean"
