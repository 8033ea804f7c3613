#!/usr/bin/env bash
# Packs the CUDA tests and GPU benchmarks into a folder that runs on a GPU machine: docs/hardware.md.
# Usage: tools/gpu_bundle.sh [--build=DIR] [--limit_mb=N] [FOLDER]   (FOLDER is build/gpu_bundle)
# It builds the default preset first. --build packs a finished build instead.
set -euo pipefail

die() {
  echo "gpu_bundle: $*" >&2
  exit 1
}

root=$(dirname "$(dirname "$(readlink -f "$0")")")
build='' folder='' limit_mb=60
for argument in "$@"; do
  case $argument in
    -h | --help) sed -n '2,4s/^# //p' "$0" && exit ;;
    --build=?*) build=${argument#*=} ;;
    --limit_mb=*) limit_mb=${argument#*=} ;;
    -*) die "unknown option '$argument'; see --help." ;;
    *) if [[ -z $folder ]]; then folder=$argument; else die "there are two folders; name one."; fi ;;
  esac
done
[[ $limit_mb =~ ^[1-9][0-9]{0,5}$ ]] || die "--limit_mb takes a whole number of MiB, not '$limit_mb'."
folder=$(realpath -m -- "${folder:-$root/build/gpu_bundle}")
if [[ -e $folder && -n $(ls -A "$folder") && ! (-f $folder/tests.tsv && -f $folder/run.sh) ]]; then
  die "$folder exists and is not a bundle. Name a new or empty folder."
fi

if [[ -z $build ]]; then
  build=$root/build/default
  (cd "$root" && cmake --preset default && cmake --build "$build" --parallel "$(nproc)")
fi
for program in pl_gpu_bench pl_info pl_bandwidth cuda_sim_conformance_test; do
  [[ -x $build/bin/$program ]] ||
    die "$build has no bin/$program. Build it with CUDA, the commands, the tests and the benchmarks."
done
# As CMake spells it, which may be through a link.
build=$(sed -n 's/^CMAKE_CACHEFILE_DIR:INTERNAL=//p' "$build/CMakeCache.txt")

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
stage=$scratch/bundle
mkdir -p "$stage"/{bin,lib,files}

# Prints a line for each test that runs both with and without the simulator: its name and its
# command, between tabs. CTest works in the scratch folder, to leave the build's own log alone.
list_tests() {
  local line command=''
  printf 'cuda_sim_conformance_test\t%s\n' "$build/bin/cuda_sim_conformance_test"
  echo "subdirs(\"$build\")" >"$scratch/CTestTestfile.cmake"
  while IFS= read -r line; do
    if [[ $line =~ Test\ command:\ .*\ \"--\"\ \"(.*)\"$ ]]; then
      command=${BASH_REMATCH[1]//\" \"/$'\t'}
    elif [[ $line =~ Test\ +#[0-9]+:\ (.*)_on_sim$ ]]; then
      [[ -n $command ]] || die "CTest gives no command for ${BASH_REMATCH[1]}. Finish the build."
      printf '%s\t%s\n' "${BASH_REMATCH[1]}" "$command"
    elif [[ -z $line ]]; then
      command=''
    fi
  done < <(ctest --test-dir "$scratch" --show-only --verbose --label-exclude consumers)
}

# The files that a command names go along, and '@' stands for the unpacked folder in their new paths.
list_tests >"$scratch/listed"
(($(wc -l <"$scratch/listed") > 1)) || die "CTest lists no tests in $build."
while IFS=$'\t' read -ra words; do
  for i in "${!words[@]}"; do
    case ${words[i]} in
      "$build"/bin/*) packed=bin/${words[i]##*/} ;;
      "$build"/* | "$root"/*) packed=files/${words[0]}/${words[i]##*/} ;;
      *) continue ;;
    esac
    mkdir -p "$stage/${packed%/*}"
    cp -RLT "${words[i]}" "$stage/$packed"
    words[i]=@/$packed
  done
  (IFS=$'\t' && echo "${words[*]}")
done <"$scratch/listed" >"$stage/tests.tsv"

# The commands, and the plug-ins that tests open.
find "$build/bin" -maxdepth 1 -type f \( -name 'pl_*' -o -name '*.so' \) \
  ! -name pl_cuda_sim ! -name pl_bench -exec cp {} "$stage/bin" \;

# The examples and their data. Without that, the tests that need it skip.
mkdir "$stage/data"
if [[ -x $build/bin/train_classifier ]]; then
  cp "$build"/bin/{llama,train_classifier} "$stage/bin"
  if "$root/tests/paddle_lite/examples/fetch_digits.sh" "$build/data/digits.csv"; then
    cp "$build/data/digits.csv" "$stage/data"
  elif (($? != 77)); then
    die "cannot get the training example's data."
  fi
fi

cp "$root"/tools/compare/traces/*.trace.xz "$root"/tools/bench/gpu/*.py "$stage/data"

zstd=$(command -v zstd) || die "zstd is not on PATH; tools/setup.sh installs it."
install -m 755 "$zstd" "$stage/zstd"

# The C library, the toolkit and the driver are the GPU machine's own.
programs=()
while IFS= read -r file; do
  if cmp -s -n 4 "$file" "$zstd"; then programs+=("$file"); fi # It starts as an ELF file does.
done < <(find "$stage" -type f)
while read -r name _ path; do
  case $name in
    libc.so.* | libm.so.* | libdl.so.* | libpthread.so.* | librt.so.* | libcu* | libnv* | libnccl*) ;;
    *) cp -L "${path% (*}" "$stage/lib/$name" || die "cannot pack $name: $path." ;;
  esac
done < <(ldd "${programs[@]}" | grep -F ' => ' | sort -u -k1,1)
strip --strip-unneeded "${programs[@]}" "$stage"/lib/*

# A RUNPATH, which has colons, does no harm: run.sh's library path comes before it.
for program in "${programs[@]}"; do
  if strings --data "$program" | grep -F "$build/" | grep -v : >"$scratch/paths"; then
    die "${program##*/} holds the path $(head -1 "$scratch/paths"), which a GPU machine lacks." \
      "Build that file into bin/, and find it from /proc/self/exe."
  fi
done

# Each program holds the same kernels and library code, which a long window stores once.
tar -C "$stage" -c bin data files | zstd --quiet --long -o "$stage/programs.tar.zst"
rm -r "${stage:?}"/{bin,data,files}

install -m 755 "$root/tools/gpu_bundle_run.sh" "$stage/run.sh"
git -C "$root" describe --always --dirty >"$stage/version" 2>/dev/null || echo unknown >"$stage/version"

bytes=$(du --summarize --bytes "$stage" | cut -f1)
size="$((bytes >> 20)).$(((bytes * 10 >> 20) % 10)) MiB"
((bytes < limit_mb << 20)) || die "the bundle takes $size, and must stay under $limit_mb MiB."
mkdir -p "$folder"
rm -rf "${folder:?}/lib"
cp -R "$stage"/. "$folder"
echo "Packed $(wc -l <"$folder/tests.tsv") test programs and the benchmarks, $size, into $folder."
echo "Copy that folder to a GPU machine and run its run.sh."
