"""An opcode taken apart. Whatever its reader leaves over is refused by name."""

from gputool.emulator.errors import Unsupported

BITS = {f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)}
BITS |= {"pred": 1, "b128": 128, "f16": 16, "bf16": 16, "tf32": 32, "f32": 32, "f64": 64}
BITS |= {"f16x2": 32, "bf16x2": 32, "e4m3x2": 16, "e5m2x2": 16, "s4": 4, "u4": 4}
BITS |= {"e4m3": 8, "e5m2": 8, "f32x2": 64}

_FEATURES = {
    "sp": "sparse products",
    "block_scale": "block-scaled products",
    "im2col": "TMA's im2col mode",
    "im2col_no_offs": "TMA's im2col mode",
    "tile::gather4": "TMA's gather and scatter",
    "tile::scatter4": "TMA's gather and scatter",
    "clusterlaunchcontrol": "cluster launch control",
    "tex": "textures",
    "tld4": "textures",
    "suld": "surfaces",
    "sust": "surfaces",
}


class Opcode:
    def __init__(self, text: str) -> None:
        self.text = text
        self.mnemonic, *parts = text.split(".")
        self.types = [part for part in parts if part in BITS]
        self._modifiers = [part for part in parts if part not in BITS]

    def take(self, *choices: str) -> str:
        """The first of its modifiers that is among the choices, or nothing."""
        found = next((modifier for modifier in self._modifiers if modifier in choices), "")
        if found:
            self._modifiers.remove(found)
        return found

    def need(self, *choices: str) -> str:
        if not (found := self.take(*choices)):
            raise self.unknown()
        return found

    def ignore(self, *prefixes: str) -> None:
        """For hints, which change no result."""
        self._modifiers = [
            modifier for modifier in self._modifiers if not modifier.startswith(prefixes)
        ]

    def type(self, *choices: str) -> str:
        """Its only type."""
        if len(self.types) != 1 or self.types[0] not in choices:
            raise self.unknown()
        return self.types[0]

    def finish(self) -> None:
        if self._modifiers:
            raise self.unknown()

    def unknown(self) -> Unsupported:
        feature = next(filter(None, map(_FEATURES.get, self.text.split("."))), None)
        return Unsupported(f"{feature}: `{self.text}`" if feature else f"`{self.text[:80]}`")
