"""Tells an error about something of CUDA's that the headers lack from a mistake in the source."""

import re

_UNKNOWN_NAME = re.compile(
    r"(?:undeclared identifier|unknown type name|no \w+ named) '(?P<name>\w+)'"
    r"(?: in (?:namespace )?'(?P<scope>[\w:]+))?"
)
_SHAPES = r"([123]D|Cubemap)(Layered)?"
# Documented names, in full, so that a misspelt one stays the user's mistake.
_FAMILIES = {
    "part of clusters": r"__(block_size__|cluster_map_shared_multicast|cvta_generic_to_cluster)",
    "textures": rf"tex{_SHAPES}(fetch|gather|Lod|Grad)?|surf{_SHAPES}(read|write)",
    "cuRAND": r"curand\w*|skipahead(_sequence|_subsequence)?",
    "floats of under 8 bits": r"__nv_fp[46]\w+|__nv_cvt_\w*fp[46]\w*|__NV_E(2M1|2M3|3M2)",
    "the e8m0 type": r"__nv_\w*e8m0\w*",
    "128-bit floats": r"__nv_fp128_\w+",
    "arithmetic on float2 (sm_100)": r"__f(add|mul|fma)2_r[nzud]",
    "the runtime API in a kernel": (
        r"cuda(DeviceSynchronize|GetLastError|PeekAtLastError|GetError(String|Name)|Malloc|Free"
        r"|Mem(cpy|set)([23]D)?Async|GetDevice(Count)?|DeviceGet(Attribute|Limit|CacheConfig)"
        r"|Stream(CreateWithFlags|Destroy|WaitEvent|TailLaunch|FireAndForget)|GetParameterBuffer"
        r"|Event(CreateWithFlags|Record|Destroy)|LaunchDevice|Graph(Launch|SetConditional)"
        r"|GetCurrentGraphExec)"
    ),
}
_FUNCTIONS = (
    r"alloca|__pm[0-3]|__is(Grid)?Constant|__(isinf|isnan|finite|signbit)l"
    r"|__cvta_(generic_to_grid_constant|grid_constant_to_generic)|__nv_aligned_device_malloc"
    r"|__nv_associate_access_property|__nv_cvt_fp8x2_to_bf162raw"
    r"|__mbarrier_(t|token_t|init|inval|arrive(_and_drop)?|(test|try)_wait(_parity)?"
    r"|maximum_count|token_pending_count)"
    # Those of cooperative groups.
    r"|(labeled|binary)_partition|invoke_one(_broadcast)?|block_tile_memory|this_multi_grid"
    r"|(in|ex)clusive_scan_update|reduce_(store|update)_async|barrier_(arrive|wait)"
)
_PYTORCH = ("at", "c10", "torch")
# For errors that are about no unknown name.
_MESSAGES = {
    r"kernel launch from|cudaConfigureCall|cudaLaunchDevice|reference to __global__": (
        "launches from a kernel"
    ),
    r"initialization is not supported for __shared__": "a __shared__ variable with a constructor",
    r"__host__ function 'operator (new|delete)": "`new` and `delete` in a kernel",
    r"no template named '(texture|surface)'": "texture references, which CUDA 12 removed",
    r"PackedTensorAccessor(32|64)?<": "PyTorch's PackedTensorAccessor",
    r"(?s)call to 'atomicAdd\w*'.*from 'float[24] \*": "atomicAdd of a vector before sm_90",
}


def unknown_name(error: str) -> str:
    """The name that the first of clang's errors says is not declared, if that is what it says."""
    found = _UNKNOWN_NAME.search(error.partition("\n")[0])
    return found["name"] if found else ""


def lacking_feature(error: str) -> str | None:
    """What the emulator would need for the first of clang's errors to go away."""
    _, first_with_notes, *_ = *error.split("error:"), ""
    for pattern, feature in _MESSAGES.items():
        if re.search(pattern, first_with_notes):
            return feature
    if not (found := _UNKNOWN_NAME.search(first_with_notes.partition("\n")[0])):
        return None
    name, scope = found["name"], found["scope"] or ""
    for feature, pattern in _FAMILIES.items():
        if re.fullmatch(pattern, name):
            return f"{feature}, for `{name}`"
    if re.fullmatch(_FUNCTIONS, name):
        return f"`{name}`"
    if scope.partition("::")[0] in _PYTORCH:
        return f"PyTorch's `{scope}::{name}`. Name PyTorch's headers in `include`"
    return None
