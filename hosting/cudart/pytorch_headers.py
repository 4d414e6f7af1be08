"""The headers that stand before PyTorch's own, so that an extension builds for the CPU."""

_STREAMS = """c10/cuda/CUDAStream.h c10/cuda/CUDAGuard.h c10/cuda/CUDAException.h
    c10/cuda/CUDAFunctions.h c10/cuda/CUDAMacros.h ATen/cuda/Exceptions.h"""
_CONTEXT = "ATen/cuda/CUDAContext.h ATen/cuda/CUDAContextLight.h ATen/cuda/CUDAUtils.h"
# An extension includes one of these, and its own code comes after that.
_WRAPPED = """torch/extension.h torch/torch.h torch/all.h torch/types.h torch/script.h
    torch/python.h torch/library.h ATen/ATen.h ATen/Tensor.h ATen/core/Tensor.h"""
_WRAPPER = """\
#ifdef GPUTOOL_IS_IN_PYTORCH
#include_next <{name}>
#else
#define GPUTOOL_IS_IN_PYTORCH
#undef is_cuda
#undef cuda
#undef kCUDA
#include_next <{name}>
#undef GPUTOOL_IS_IN_PYTORCH
#include <gputool_pytorch/cpu_as_card.h>
#endif
"""
GENERATED = {
    **dict.fromkeys(_STREAMS.split(), "#include <gputool_pytorch/streams.h>\n"),
    **dict.fromkeys(_CONTEXT.split(), "#include <gputool_pytorch/context.h>\n"),
    "ATen/cuda/CUDAApplyUtils.cuh": (
        "#include <ATen/cuda/Atomic.cuh>\n#include <ATen/cuda/CUDAContext.h>\n"
        "#include <ATen/ceil_div.h>\n"
    ),
    **{name: _WRAPPER.format(name=name) for name in _WRAPPED.split()},
}
# As they follow -l.
LIBRARIES = "c10_cuda torch_cuda"
