#!/usr/bin/env bash
# Installs the peers, builds both sides and measures them side by side. See --help.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "$0")")")
build=$root/build/compare
venv=$root/build/compare-venv
driver=$root/tools/compare/compare.py

case " $* " in
  *' -h '* | *' --help '* | *' --list '*) exec python3 "$driver" "$@" ;;
esac

"$root/tools/setup.sh" --compare >&2
# A wrong option should not wait for the installation.
python3 "$driver" --list "$@" >/dev/null
[[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
# uv unpacks PyTorch's gigabytes several times as fast as pip.
[[ -x $venv/bin/uv ]] || "$venv/bin/pip" install --quiet --disable-pip-version-check uv >&2
"$venv/bin/uv" pip install --quiet --system-certs --python "$venv" torch paddlepaddle \
  'safetensors>=0.8' fastsafetensors runai-model-streamer numpy huggingface_hub \
  transformers 'accelerate>=1.16' nanobind scikit-build-core >&2
torch=$("$venv/bin/python" -c \
  'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])')
read -ra options <<<"${CMAKE_ARGS:-}"
cmake -S "$root/tools/compare" -B "$build" -G Ninja -DTORCH_DIR="$torch" "${options[@]}" >/dev/null
cmake --build "$build" >&2

if [[ " $* " == *' --check '* ]]; then
  "$root/tools/setup.sh" --lint >&2
  "$root/tools/tidy.py" --build "$build" "$root"/tools/compare/workers/*.cc
fi
exec "$venv/bin/python" "$driver" "$@"
