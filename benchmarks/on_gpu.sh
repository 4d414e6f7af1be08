#!/usr/bin/env bash
# Everything that needs a GPU, most important first. Results go into the folder given.
#   benchmarks/on_gpu.sh OUT [DEVICE]
# It needs gputool with pytest, pytest-xdist and hypothesis. OpenCL is not needed.
cd "$(dirname "$0")/.." || exit
out=${1:?name a folder for the results}
device=${2:-cuda:0}
mkdir -p "$out"
failed=0
step() {
    local name=$1
    shift
    "$@" >"$out/$name.txt" 2>&1 || failed=1
    tail -n 20 "$out/$name.txt"
}
step conformance python -m pytest -q -n 0 tests/test_conformance.py
step detect python -m gputool.cli detect --verbose --measure --device "$device"
step verify-in-use python -m gputool.cli verify --device "$device"
step gemm python benchmarks/gemm.py --device "$device"
step verify-all python -m gputool.cli verify all --device "$device"
step catalogue python benchmarks/catalogue.py --device "$device" --profile "$out/profile.yaml"
exit $failed
