"""Which of a variant's arguments its launches take, and which they reach through another."""

from collections.abc import Sequence

from gputool.messages.errors import UsageError, unknown
from gputool.spec.languages.language import Language
from gputool.spec.languages.table import LANGUAGES
from gputool.spec.model import ArrayArgument, LaunchRule, ScalarArgument
from gputool.spec.plan import Memory, Pointer
from gputool.spec.structs import has_pointers
from gputool.spec.tensor_maps import TensorMapRule

Arguments = Sequence[ScalarArgument | ArrayArgument]


def is_passed(memory: Memory, language: Language) -> bool:
    """A variant whose language lacks symbols takes an array, and one without locals nothing."""
    if memory is Memory.LOCAL:
        return language.has(memory)
    return not (memory is Memory.SYMBOL and language.has(memory))


def default_list(
    passable: Sequence[str],
    arguments: Arguments,
    tensor_maps: Sequence[TensorMapRule],
    language: Language,
) -> list[str]:
    """What a launch takes if it lists nothing. A Python function gets every array by name."""
    if language.is_function:
        return list(passable)
    scalars = (item for item in arguments if isinstance(item, ScalarArgument))
    targets = {pointer.array for scalar in scalars for pointer in scalar.pointers}
    targets |= {tensor_map.array for tensor_map in tensor_maps}
    return [name for name in passable if name not in targets]


def pointers_of(
    arguments: Arguments, launches: Sequence[LaunchRule], language: Language
) -> dict[str, tuple[Pointer, ...]]:
    """For each struct that the launches take or find in a symbol, the pointers to set."""
    if language.is_function:
        return {}
    passed = {name for launch in launches for name in launch.arguments}
    structs = [
        item
        for item in arguments
        if isinstance(item, ScalarArgument)
        and not isinstance(item.type, str)
        and has_pointers(item.type)
        and (item.name in passed or not is_passed(item.memory, language))
    ]
    arrays = {item.name: item for item in arguments if isinstance(item, ArrayArgument)}
    for struct in structs:
        _check_language(struct, language)
        for pointer in struct.pointers:
            _check_target(pointer, arrays, struct.where)
    return {struct.name: struct.pointers for struct in structs if struct.pointers}


def _check_language(struct: ScalarArgument, language: Language) -> None:
    if not language.has_pointers_in_structs:
        able = (name for name, other in LANGUAGES.items() if other.has_pointers_in_structs)
        raise UsageError(
            f"{struct.where}: {struct.name} is a struct with a pointer, which {language} source "
            f"cannot take. Only {' or '.join(able)} can. Pass each array as an argument of its own."
        )


def _check_target(pointer: Pointer, arrays: dict[str, ArrayArgument], where: str) -> None:
    if pointer.array not in arrays:
        problem = unknown("array", pointer.array, arrays)
        raise UsageError(f"{where}: the pointer {pointer.field} must name an array: {problem}")
    if (memory := arrays[pointer.array].memory) is not Memory.GLOBAL:
        problem = f"the pointer {pointer.field} cannot name the {memory} {pointer.array}"
        raise UsageError(f"{where}: {problem}. Make that a plain array.")
