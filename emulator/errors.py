"""Why a kernel cannot be emulated."""


class BadSource(Exception):
    """The source or its PTX is wrong, and no compiler would take it."""


class Unsupported(Exception):
    """The kernel may be right, but it needs what the emulator does not have."""


class TooLarge(Unsupported):
    """With its calls inlined, the kernel has more code or variables than the engine holds."""


class ToolchainError(Exception):
    """The machine is at fault: the compiler does not start, or the engine does not build."""


class BadAddress(Exception):
    """The host has used a device address at which it has no such memory."""


class BadLaunch(Exception):
    """A card would refuse to launch the kernel in this way."""


class NotOnThisArchitecture(BadSource):
    """An instruction that the emulated architecture lacks, and that another has."""

    def __init__(self, what: str, emulated: str, needed: str) -> None:
        super().__init__(what, emulated, needed)
        self.where = ""

    def __str__(self) -> str:
        what, emulated, needed = self.args
        advice = "" if needed == f"{emulated}a" else ", which `arch=` can name"
        return (
            f"{self.where}error: {what} is not supported on {emulated}. It needs {needed}{advice}"
        )
