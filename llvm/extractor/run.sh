#!/bin/sh
# Regenerates llvm/machines/llvmMAJOR/ from one LLVM release. Needs g++.
#
#   run.sh [LLVM_CONFIG [LIBRARY]]
#
# LLVM_CONFIG (default llvm-config-22) gives the headers and the library. LIBRARY replaces the
# library with another shared libLLVM of the same release, such as rustc's.
set -eu
here=$(dirname "$0")
config=${1:-${LLVM_CONFIG:-llvm-config-22}}
if [ $# -ge 2 ]; then
    libraries="$2 -Wl,-rpath,$(dirname "$2")"
else
    libraries=$("$config" --ldflags --libs --system-libs)
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# shellcheck disable=SC2046,SC2086
g++ $("$config" --cxxflags) -std=c++20 -fno-rtti "$here/main.cpp" -o "$scratch/extract" $libraries
"$scratch/extract" "$scratch/machines"
cp -r "$scratch/machines" "$here/.."
