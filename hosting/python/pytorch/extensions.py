"""Has `torch.utils.cpp_extension` build with the stand-in nvcc, on any build of PyTorch."""

from typing import Any

from gputool.hosting.python.session import installation


def prepare(cpp_extension: Any) -> None:
    toolkit, pytorchs_folders = installation().toolkit, cpp_extension.include_paths

    def include_paths(*arguments: Any, **keywords: Any) -> list[str]:
        folders: list[str] = pytorchs_folders(*arguments, **keywords)
        is_for_cuda = str(toolkit.include) in folders
        return [str(toolkit.pytorch_headers)] * is_for_cuda + folders

    cpp_extension.include_paths, cpp_extension.CUDA_HOME = include_paths, str(toolkit.root)
    # It asks whether nvcc is of the release that PyTorch was built with.
    cpp_extension._check_cuda_version = lambda *_: None
