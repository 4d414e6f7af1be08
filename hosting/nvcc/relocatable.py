"""Prepares a file of relocatable device code, so that the host's linker can do nvlink's part."""

import re

_NAME = r"@(?!llvm\.)([\w$]+)"
_OFFERED = re.compile(
    rf"(?m)^define (?!internal )[^@\n]*{_NAME}\(|^{_NAME} = (?!external |internal |private )"
)
_WANTED = re.compile(rf"(?m)^declare [^@\n]*{_NAME}\(|^{_NAME} = external ")


def with_one_name_for_statics(device_ir: str) -> str:
    """clang renames a static variable that the host uses, but not in the code before that use."""
    for unique, plain in re.findall(r"(?m)^@(([\w$]+)__static__\w+) = ", device_ir):
        device_ir = re.sub(rf"(?m)^@{re.escape(plain)} = external .*\n", "", device_ir)
        device_ir = re.sub(rf"@{re.escape(plain)}(?![\w$.])", f"@{unique}", device_ir)
    return device_ir


def _markers(symbols: re.Pattern[str], ir: str) -> list[str]:
    return [
        f"__gputool_device.{function or variable}" for function, variable in symbols.findall(ir)
    ]


def for_the_hosts_linker(host_ir: bytes, device_ir: str) -> bytes:
    """With a symbol for each of the device's, so that an archive gives up a file of device code.

    Nothing refers to a wanted symbol, so the link goes on if no file has it.
    """
    lines = [f".globl {marker}" for marker in _markers(_WANTED, device_ir)]
    lines += [f".weak {marker}; {marker} = 0" for marker in _markers(_OFFERED, device_ir)]
    # nvlink would define a function of this name for each file.
    renamed = re.sub(rb"__cudaRegisterLinkedBinary\w+", b"__gputoolRegisterLinkedBinary", host_ir)
    return renamed + "".join(f'module asm "{line}"\n' for line in lines).encode()
