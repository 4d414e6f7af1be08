#!/usr/bin/env bash
# Everything that needs a GPU, most important first.
#   benchmarks/on_gpu.sh OUT [DEVICE [PART...]]
#
# Each part takes under 10 minutes, so name those that you have time for. In order, they are:
#   first      conformance, tuning GEMM, and on CUDA a .cu file, a cooperative launch, Triton,
#              `load`, streams and PyTorch's tensors; then each catalogue kernel as it is in use
#   verdicts   the card's and compute-sanitizer's verdicts on each folder in $KERNELS, as JSON.
#              The default is `examples`. benchmarks/verdicts.py compares them with the emulator's.
#   speed      the card's peaks, and GEMM against the vendor's library
#   sanitize, catalogue, verify-1, verify-2 and verify-3
# A step that passes its limit is ended and fails. One that its part has no time for is not run.
# OUT gets each step's output as it comes, summary.txt, the journals, and profile.yaml. With the
# same OUT and DEVICE, a step that has passed is not run again, and a sweep resumes.
# REHEARSAL=1 makes each step tiny, to try the script itself on any device.
#
# It needs CuPy, on CUDA also Triton and PyTorch, and no OpenCL. For a machine with no network, make
# the other wheels elsewhere, with the same version of Python, and install them with
# pip install --no-index --no-deps wheels/*:
#   pip wheel --no-deps -w wheels .
#   pip download -d wheels cloudpickle filelock ml-dtypes nvidia-ml-py packaging pcpp platformdirs \
#       psutil pydantic pyyaml rich scipy threadpoolctl tree-sitter tree-sitter-cuda typer \
#       hypothesis pytest pytest-xdist
#   rm wheels/numpy-*
# The parts `verdicts` and `sanitize` need compute-sanitizer on PATH.
set -u
mkdir -p "${1:?name a folder for the results}" || exit 2
out=$(cd "$1" && pwd) device=${2:-cuda:0} rehearsal=${REHEARSAL:-} failed=0
parts=("${@:3}")
mapfile -t kernel_folders < <(for folder in ${KERNELS:-$(dirname "$0")/../examples}; do realpath "$folder"; done)
cd "$(dirname "$0")/.." || exit 2
export GPUTOOL_HOME=$out/home PYTHONUNBUFFERED=1
gputool=(python -P -m gputool.cli)
on=(--device "$device") keep=(--profile "$out/profile.yaml")

step() {
    local name=${rehearsal:+rehearsal-}$1 limit=$2 start=$SECONDS verdict=passed
    shift 2
    grep -qsF "passed $name on $device " "$out/summary.txt" && return
    # A stand-in for a card is slow.
    [[ $rehearsal ]] && limit=$((4 * limit))
    ((limit > deadline - start)) && limit=$((deadline - start))
    if ((limit < 10)); then
        verdict="NOT RUN" failed=1
    else
        timeout --kill-after 3 "$limit" "$@" >"$out/$name.txt" 2>&1 || verdict="FAILED($?)" failed=1
        tail -n 15 "$out/$name.txt"
    fi
    echo "$verdict $name on $device in $((SECONDS - start)) s" | tee -a "$out/summary.txt"
}

verify() {
    local name=$1 limit=$2 kernels=$3
    shift 3
    [[ $rehearsal ]] && kernels="add --size 100 --case normal --dtype float32 --set VECTOR_WIDTH=4 --variant gpu"
    # shellcheck disable=SC2086
    step "$name" "$limit" "${gputool[@]}" verify $kernels "$@" "${on[@]}"
}

gemm() {
    local name=$1 limit=$2
    shift 2
    step "$name" "$limit" python benchmarks/gemm.py "$@" "${on[@]}" "${keep[@]}" \
        ${rehearsal:+--shape 24x16x8 --seconds 0.01}
}

example() {
    step "$1" "$2" "${gputool[@]}" verify "examples/$3" "${on[@]}" ${rehearsal:+--size "$4" --case normal}
}

calls() {
    step "$1" "$2" python benchmarks/calls.py "$1" "${on[@]}" "${keep[@]}" ${rehearsal:+--rehearsal}
}

verdicts() {
    local folder name=$1 limit=$2
    shift 2
    for folder in "${kernel_folders[@]}"; do
        step "$name-${folder##*/}" "$limit" python benchmarks/verdicts.py save "$folder" \
            "$out/verdicts-${folder##*/}.json" "${on[@]}" "$@"
    done
}

# Every third kernel of the catalogue.
third() {
    "${gputool[@]}" kernels --json | python -c 'import json, sys
names = [kernel["name"] for kernel in json.load(sys.stdin)["kernels"]][int(sys.argv[1]) - 1 :: 3]
print(*names[: 1 if sys.argv[2] else None])' "$1" "$rehearsal"
}

((${#parts[@]})) || parts=(first verdicts speed sanitize catalogue verify-1 verify-2 verify-3)
# Nothing else can work if this does not, and it says why.
"${gputool[@]}" verify add --size 9 --case normal --dtype float32 --variant gpu --set ITEMS=1 "${on[@]}" >"$out/start.txt" 2>&1 ||
    { cat "$out/start.txt" && exit 3; }
for part in "${parts[@]}"; do
    deadline=$((SECONDS + 570))
    case $part in
    first)
        step conformance 60 python -m pytest -q -n 0 tests/devices/test_conformance.py -k "$device"
        step detect 60 "${gputool[@]}" detect --verbose
        step tune 120 "${gputool[@]}" tune gemm -o "$out/profile.yaml" "${on[@]}" \
            ${rehearsal:+--size 8x8x8 --max-trials 1}
        step verify-profile 90 "${gputool[@]}" verify gemm "${keep[@]}" "${on[@]}" \
            ${rehearsal:+--size 9x9x9 --case normal}
        if [[ $device == cuda:* ]]; then
            example cu-file 40 cuda_histogram 99
            example cooperative 40 cuda_centre 99
            example triton 60 triton_rms_norm 2x99
            calls load 40
            calls streams 30
            calls tensors 60
        fi
        verify in-use 150 ""
        ;;
    verdicts)
        verdicts card 570
        [[ $device == cuda:* ]] && verdicts sanitizer 570 --sanitize
        ;;
    speed)
        step peaks 60 "${gputool[@]}" detect --measure "${on[@]}"
        gemm gemm-float32 250 square --dtype float32
        gemm gemm-bfloat16 250 square --dtype bfloat16
        ;;
    verify-[123])
        names=$(third "${part#verify-}") || exit 2
        for kernel in $names; do verify "verify-$kernel" 400 "$kernel"; done
        ;;
    sanitize)
        verify sanitize-gemm 300 "gemm --size 130x136x72 --case normal" --sanitize
        verify sanitize-rows 300 "softmax reduce transpose --size 67x1031 --case normal" --sanitize
        ;;
    catalogue)
        step catalogue 330 python benchmarks/catalogue.py "${on[@]}" "${keep[@]}" \
            ${rehearsal:+add --seconds 0.01}
        gemm gemm-thin 300 thin --seconds 10
        ;;
    *) echo "There is no part $part." >&2 && exit 2 ;;
    esac
done
exit $failed
