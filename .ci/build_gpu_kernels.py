"""Builds every portable kernel of the catalogue for NVIDIA and AMD GPUs. It needs no GPU.

    python .ci/build_gpu_kernels.py HIP_PREFIX

HIP_PREFIX holds lib/libhiprtc.so. NVRTC comes from the packages that .ci/run installs.
"""

import ctypes
import dataclasses
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from cuda.bindings import nvrtc

from gputool.devices.cuda_signatures import mismatch_in_log, name_expressions, with_signature_checks
from gputool.kernels import find_kernels
from gputool.spec.model import Configuration
from gputool.spec.planning import make_plan, unmet_requirement
from gputool.spec.request import every_problem
from gputool.spec.space import Space

TARGETS = ("sm_80", "sm_90", "gfx90a", "gfx1100")
# A large GPU, so that no variant is ruled out.
DEVICE = {"device_units": 128, "device_vector_bytes": 16, "device_shared_bytes": 49152}


def build_with_nvrtc(source, entries, target):
    """With the options that CuPy adds. Returns whether it built, and the log."""
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    for entry in entries:
        nvrtc.nvrtcAddNameExpression(program, entry.encode())
    options = [f"-arch={target}".encode(), b"-ftz=true", b"--std=c++17", b"--ptxas-options=-v"]
    options.append(b"--device-as-default-execution-space")
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    return status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()


def build_with_hiprtc(source, entries, target):
    hiprtc, program = ctypes.CDLL(str(Path(sys.argv[1], "lib/libhiprtc.so"))), ctypes.c_void_p()
    hiprtc.hiprtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.hip", 0, None, None)
    for entry in entries:
        hiprtc.hiprtcAddNameExpression(program, entry.encode())
    options = (ctypes.c_char_p * 2)(f"--offload-arch={target}".encode(), b"-std=c++17")
    status = hiprtc.hiprtcCompileProgram(program, len(options), options)
    size = ctypes.c_size_t()
    hiprtc.hiprtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    hiprtc.hiprtcGetProgramLog(program, log)
    hiprtc.hiprtcDestroyProgram(ctypes.byref(program))
    return status == 0, log.value.decode()


def build(job):
    _, program, target = job
    builder = build_with_nvrtc if target.startswith("sm_") else build_with_hiprtc
    return builder(with_signature_checks(program), name_expressions(program), target)


def programs(spec, variant):
    """The default for every dtype and option, and once with each on-off parameter flipped."""
    for i, problem in enumerate(every_problem(spec, None, {})):
        if unmet_requirement(problem, variant, DEVICE):
            continue
        space = Space(problem, variant, DEVICE)
        default = space.values_at(next(space.outwards_from_default()))
        switches = [name for name, values in variant.parameters.items() if set(values) == {0, 1}]
        for flipped in [{}] + [{name: 1 - default[name]} for name in switches] * (i == 0):
            if space.point_of(default | flipped):
                configuration = Configuration(variant.name, default | flipped)
                yield (
                    f"{problem} {configuration}",
                    make_plan(problem, configuration, DEVICE).program,
                )


def mismatched(programs):
    """Programs that must fail, and for the right reason."""
    program = next(program for program in programs if program.symbols)
    ((entry, formals),) = program.entries
    lists = {"arguments in reverse": formals[::-1]}
    for i, dtype in ((0, "int64"), (1, "float32"), (3, formals[1].dtype)):
        changed = dataclasses.replace(formals[i], dtype=dtype)
        lists[f"the width of {changed.name}"] = (*formals[:i], changed, *formals[i + 1 :])
    for label, listed in lists.items():
        yield label, dataclasses.replace(program, entries=((entry, listed),))


def main():
    labels = {}
    others = ["examples/cuda_histogram", "tests/fixtures/cuda_template"]
    for spec in find_kernels(["all", *(Path(__file__).parent.parent / name for name in others)]):
        for variant in spec.variants.values():
            if variant.language in ("portable", "cuda"):
                own = {program: label for label, program in programs(spec, variant)}
                assert own, f"{spec.name} {variant.name} has no configuration for a GPU"
                labels |= own
    jobs = [(label, program, target) for program, label in labels.items() for target in TARGETS]
    wrong = [(label, one, target) for label, one in mismatched(labels) for target in TARGETS]
    failures = 0
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        for (label, _, target), (built, log) in zip(wrong, pool.map(build, wrong), strict=True):
            if built or not mismatch_in_log(log):
                print(f"FAILED to notice {label} for {target}\n{log}")
                failures += 1
        for (label, _, target), (built, log) in zip(jobs, pool.map(build, jobs), strict=True):
            failures += not built
            if not built:
                print(f"FAILED for {target}: {label}\n{log[:2000]}")
            elif re.search(r"[1-9]\d* bytes spill stores", log):
                print(f"spills registers on {target}: {label}")
    print(f"{len(labels)} programs for {', '.join(TARGETS)}: {failures} failures")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
