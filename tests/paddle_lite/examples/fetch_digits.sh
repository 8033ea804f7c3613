#!/usr/bin/env bash
# Writes scikit-learn's digits, from Debian's package, unless they are there. It installs nothing.
# Usage: fetch_digits.sh FILE
# If they cannot be had it exits with 77, a skip.
set -euo pipefail
file=$(realpath -m -- "${1:?Usage: fetch_digits.sh FILE}")
checksum=6ebb3d2fee246a4e99363262ddf8a00a3c41bee6014c373ed9d9216ba7f651b8

is_right() { sha256sum --check --status <<<"$checksum  $1" 2>/dev/null; }
give_up() {
  echo "fetch_digits: there are no digits, as $*" >&2
  exit 77
}

if is_right "$file"; then exit; fi
command -v apt-get >/dev/null || give_up "this system has no apt-get."
mkdir -p "${file%/*}"
scratch=$(mktemp -d "$file.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

apt=(timeout 90 apt-get -qq -o APT::Sandbox::User="$(id -un)")
if ! "${apt[@]}" download python3-sklearn 2>/dev/null; then
  # The system's lists may be missing or old, and lists of our own need no root.
  mkdir -p lists/partial
  apt+=(-o Dir::State::Lists="$scratch/lists" -o Dir::Cache="$scratch")
  "${apt[@]}" update || true
  "${apt[@]}" download python3-sklearn || give_up "apt-get cannot download python3-sklearn."
fi
dpkg-deb --fsys-tarfile ./*.deb | tar -xO --wildcards '*/datasets/data/digits.csv.gz' |
  gunzip >digits.csv || give_up "python3-sklearn holds no digits.csv.gz."
is_right digits.csv || give_up "those of python3-sklearn have another checksum."
mv digits.csv "$file"
