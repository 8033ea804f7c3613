#!/usr/bin/env bash
# Builds the wheel, installs it in a new environment outside the checkout, and tests it there.
# Usage: tools/python_test.sh [--git | --abi3] [--heavy]
#   --git    installs the last commit with `pip install git+file://...`, in place of the wheel
#   --abi3   builds the wheel on Python 3.12 and tests it on 3.14, both from micromamba
#   --heavy  runs the tests with Paddle, transformers and torchrun, in place of the usual ones
# PYTHON names the interpreter, and CMAKE_ARGS reaches the wheel's build.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "$0")")")
git=false abi3=false heavy=false
for option in "$@"; do
  case $option in
    --git) git=true ;;
    --abi3) abi3=true ;;
    --heavy) heavy=true ;;
    *) sed -n '2,7s/^# //p' "$0" && exit 1 ;;
  esac
done

"$root/tools/setup.sh" --python
work=$(mktemp -d)
trap 'wait; rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1
builder=python
if $abi3; then
  for version in 3.12 3.14; do
    micromamba create --quiet --yes --prefix "$work/$version" --override-channels \
      --channel conda-forge python=$version pip
  done
  builder=$work/3.12/bin/python PYTHON=$work/3.14/bin/python
fi
"${PYTHON:-python3}" -m venv venv
PATH=$work/venv/bin:$PATH

packages=(torch==2.16.0 numpy==2.4.6 safetensors==0.8.0 gguf==0.19.0)
packages+=(pytest==9.2.0 pytest-xdist==3.8.0 hypothesis==6.177.3 mypy==2.5.0)
if $heavy; then packages+=(paddlepaddle==3.3.1 transformers==5.27.1 expecttest==0.3.0); fi
# uv unpacks PyTorch's gigabytes several times as fast as pip, and does so beside the build.
pip install --quiet uv
uv pip install --quiet --system-certs --python venv "${packages[@]}" &
installing=$!

# ccache has the default preset's objects, but only for the same options.
if grep -qsx 'CMAKE_COMPILE_WARNING_AS_ERROR:.*=ON' "$root/build/default/CMakeCache.txt"; then
  export CMAKE_ARGS="-DCMAKE_COMPILE_WARNING_AS_ERROR=ON ${CMAKE_ARGS:-}"
fi
if $git; then
  # With relative paths, ccache can give the clone the objects of other builds.
  mkdir clone
  TMPDIR=$work/clone CCACHE_BASEDIR=$work/clone pip install --quiet "git+file://$root"
else
  "$builder" -m pip wheel --quiet --wheel-dir wheels "$root"
  pip install --quiet --no-index wheels/*.whl
  du -h wheels/*.whl
fi
wait $installing
echo "python_test: installed after $SECONDS s"

python "$root/tests/paddle_lite/python/tour.py" tour.safetensors
echo "python_test: the tour ran"

# Usage: run_tests FOLDER WORKERS [LAUNCHER...]
run_tests() {
  "${@:3}" python -m pytest --quiet -rs -p no:cacheprovider --junitxml=report.xml \
    --numprocesses="$2" "$root/tests/paddle_lite/python/$1"
  [[ ! -v PADDLE_LITE_CHECK_SKIPS ]] || "$root/tools/check_skips.py" report.xml
}

if $heavy; then
  run_tests heavy 0
  exit
fi
run_tests . 2

if compgen -G 'venv/lib/*/site-packages/paddle_lite/lib/libcudart.so.12' >/dev/null; then
  echo "python_test: skipped the tests on the simulator, which needs CUDA Toolkit 13"
elif compgen -G 'venv/lib/*/site-packages/paddle_lite/lib/libcudart*' >/dev/null; then
  [[ -f $root/build/default/build.ninja ]] || cmake -S "$root" --preset default >/dev/null
  cmake --build "$root/build/default" --target pl_cuda_sim
  run_tests simulated 0 "$root/build/default/bin/pl_cuda_sim" --
elif command -v nvcc >/dev/null && [[ ${CMAKE_ARGS:-} != *WITH_CUDA=OFF* ]]; then
  echo "python_test: there is an nvcc, but the wheel has no CUDA support" >&2
  exit 1
else
  echo "python_test: skipped the tests on the simulator, as the wheel has no CUDA support"
fi
