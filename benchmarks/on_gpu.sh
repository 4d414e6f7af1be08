#!/usr/bin/env bash
# Everything that needs a GPU, most important first.
#   benchmarks/on_gpu.sh OUT [DEVICE [PART...]]
#
# The parts are first, verify-1, verify-2, verify-3, sanitize and catalogue. The first has 8 minutes,
# and each other under 10: a step that passes that or its own limit is ended, and counts as failed.
# OUT gets each step's output as it comes, summary.txt, the journals, and profile.yaml. With the
# same OUT, a step that has passed is not run again, and a sweep resumes.
# REHEARSAL=1 makes each step tiny, to try the script itself on any device.
#
# It needs CuPy, and no OpenCL. For a machine with no network, make the other wheels elsewhere, with
# the same version of Python, and install them with pip install --no-index --no-deps wheels/*:
#   pip wheel --no-deps -w wheels .
#   pip download -d wheels cloudpickle filelock ml-dtypes nvidia-ml-py pcpp platformdirs psutil \
#       pydantic pyyaml rich scipy threadpoolctl typer hypothesis pytest pytest-xdist
# Leave out any that it has, and NumPy. The part `sanitize` needs compute-sanitizer on PATH.
set -u
mkdir -p "${1:?name a folder for the results}" || exit 2
out=$(cd "$1" && pwd) device=${2:-cuda:0} rehearsal=${REHEARSAL:-} failed=0
parts=("${@:3}")
cd "$(dirname "$0")/.." || exit 2
export GPUTOOL_HOME=$out/home PYTHONUNBUFFERED=1
gputool=(python -P -m gputool.cli)
on=(--device "$device") keep=(--profile "$out/profile.yaml")

step() {
    local name=$1 limit=$2 start=$SECONDS verdict=passed
    shift 2
    grep -qs "^passed $name " "$out/summary.txt" && return
    ((limit > deadline - start)) && limit=$((deadline > start ? deadline - start : 1))
    timeout --kill-after 3 "$limit" "$@" >"$out/$name.txt" 2>&1 || verdict="FAILED($?)" failed=1
    tail -n 15 "$out/$name.txt"
    echo "$verdict $name in $((SECONDS - start)) s" | tee -a "$out/summary.txt"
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

# Every third kernel of the catalogue.
third() {
    "${gputool[@]}" kernels --json | python -c 'import json, sys
names = [kernel["name"] for kernel in json.load(sys.stdin)["kernels"]][int(sys.argv[1]) - 1 :: 3]
print(*names[: 1 if sys.argv[2] else None])' "$1" "$rehearsal"
}

((${#parts[@]})) || parts=(first verify-1 verify-2 verify-3 sanitize catalogue)
for part in "${parts[@]}"; do
    deadline=$((SECONDS + 570))
    case $part in
    first)
        deadline=$((SECONDS + 475))
        step conformance 70 python -m pytest -q -n 0 tests/test_conformance.py -k "$device"
        step detect 50 "${gputool[@]}" detect --verbose --measure "${on[@]}"
        verify in-use 150 ""
        gemm gemm-float32 130 square --dtype float32
        gemm gemm-bfloat16 130 square --dtype bfloat16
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
