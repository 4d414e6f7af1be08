"""Tells whether what a kernel loads can decide where it reaches, as an index does."""

import re

_REGISTER = re.compile(r"%[a-z]+\d+")
_STATEMENT = re.compile(r"(?:@!?(%\w+)\s+)?([a-z][\w.:]*)\s+([^;\n]*);")


def loads_decide_addresses(ptx: str) -> bool:
    """For optimised code. A branch counts too, as a loop's length may be what was loaded."""
    statements = _STATEMENT.findall(re.sub(r"//.*", "", ptx))
    loaded: set[str] = set()
    for _ in statements:
        count = len(loaded)
        for guard, opcode, operands in statements:
            addresses = _REGISTER.findall("".join(re.findall(r"\[.*?]", operands)))
            if opcode.startswith("call") or loaded.intersection((guard, *addresses)):
                return True
            target, sources = operands.partition("}" if operands[:1] == "{" else ",")[::2]
            is_a_load = opcode.startswith(("ld.", "atom.")) and not opcode.startswith("ld.param")
            if is_a_load or loaded.intersection(_REGISTER.findall(sources)):
                loaded.update(_REGISTER.findall(target) if "[" not in target else ())
        if len(loaded) == count:
            break
    return False
