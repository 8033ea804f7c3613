#!/usr/bin/env bash
# What the quick start says of a checkpoint that is not a path. Usage: quickstart_test.sh QUICKSTART
set -euo pipefail
quickstart=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# refuses CHECKPOINT PATTERN
refuses() {
  local message status=0
  message=$("$quickstart" "$1" 2>&1) || status=$?
  if ((status == 1)) && [[ $message =~ $2 ]]; then return; fi
  echo "quickstart $1: wanted status 1 and /$2/, got $status and: $message" >&2
  exit 1
}

refuses distilbert/distilgpt2 'hf download distilbert/distilgpt2'
refuses https://example.invalid/model.safetensors 'URL'
refuses \~/x 'HOME'
refuses absent.safetensors "'absent.safetensors'.$"
