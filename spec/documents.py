"""Reads YAML and JSON into checked models. An error names the file, the field and a remedy."""

import contextlib
import functools
import gc
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from gputool.messages.errors import UsageError
from gputool.source.files import read_bytes

MAX_DEPTH = 32
MAX_JSON_BYTES = 128 * 2**20
Model = TypeVar("Model")

_TAG = "tag:yaml.org,2002:"
# PyYAML follows YAML 1.1, where `1e-6` is text, `010` is 8 and `off` is false. These follow 1.2.
_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "merge": r"<<",
    "int": r"[-+]?(\d+(_\d+)*|0x[0-9a-fA-F]+)",
    "float": r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|\.(inf|Inf|INF))|\.(nan|NaN|NAN)",
}
_TABBED_COMMENT = re.compile(rb"(?m)^ *\t[ \t]*(?=#|\r?$)")
# What the parser's own message does not name.
_PASTING_SLIPS = {
    rb"(?m)^ *\t": " Indent with spaces, not tabs.",
    rb"\xc2\xa0": " Replace its no-break spaces with plain ones.",
    rb"(?m)^```": " Remove the Markdown fence around it.",
}


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {}  # noqa: RUF012

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        # Matching patterns is most of the parsing time, and a profile repeats its words.
        remembering: Any = functools.cache(self.resolve)
        self.resolve = remembering  # type: ignore[method-assign]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key '{key.value}' appears twice. Keep one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class Dumper(yaml.SafeDumper):
    """Quotes all text that a reader of either YAML version would take for something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


for _kind, _pattern in _PLAIN_SCALARS.items():
    for _side in (_Loader, Dumper):
        _side.add_implicit_resolver(_TAG + _kind, re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor(
    _TAG + "int", lambda _, node: int(node.value, 16 if "x" in node.value else 10)
)


def read_json(path: Path, remedy: str = "Save a command's JSON output.") -> Any:
    try:
        return json.loads(read_bytes(path, MAX_JSON_BYTES))
    except UsageError:
        raise
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid JSON: {error}. {remedy}") from None


class Document:
    """A YAML file's data, and the nodes that say where in the text each part stands."""

    def __init__(self, content: bytes, path: Path, max_nodes: int) -> None:
        self._original = content
        # YAML allows tabs before a comment, and this parser does not. Spaces keep every position.
        self._content = content = _TABBED_COMMENT.sub(lambda found: b" " * len(found[0]), content)
        with _explained(content, path), _no_collecting():
            _check_extent(content, path, max_nodes)
            loader = _Loader(content)
            self.root = loader.get_single_node()
            self.data: Any = self.root and loader.construct_document(self.root)

    @property
    def text(self) -> str:
        return self._original.decode(json.detect_encoding(self._original))

    def tokens(self) -> Iterator[Any]:
        return iter(yaml.scan(self._content, _Loader))


@contextlib.contextmanager
def _no_collecting() -> Iterator[None]:
    """Looking for garbage among a large file's nodes takes a third of the time, and finds none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _explained(content: bytes, path: Path) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        advice = "".join(text for sign, text in _PASTING_SLIPS.items() if re.search(sign, content))
        raise UsageError(f"{path}: {place}not valid YAML: {error.problem}.{advice}") from None
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        raise UsageError(f"{path}: line {line}: {error.reason}. Save it as UTF-8 text.") from None
    except UsageError:
        raise
    except ValueError as error:
        raise UsageError(f"{path}: not valid YAML: {str(error)[:100]}") from None


def _check_extent(content: bytes, path: Path, max_nodes: int) -> None:
    """Measures the document, with aliases expanded, before anything is built from it."""
    nodes = 0
    anchored: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, nodes))
            # An alias inside its own anchor never ends.
            anchored[event.anchor] = max_nodes
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            anchored[anchor] = nodes - start
        nodes += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > MAX_DEPTH:
            raise UsageError(f"{path}: nested deeper than the limit of {MAX_DEPTH} levels.")
        if nodes > max_nodes:
            raise UsageError(f"{path}: over the limit of {max_nodes:,} values, counting aliases.")


def validate(model: type[Model], data: Any, path: Path | str) -> Model:
    try:
        return pydantic.TypeAdapter(model).validate_python(data)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
        field = "".join(steps).lstrip(".")
        if first["type"] == "missing":
            problem = "this key is required. Add it."
        elif first["type"] == "value_error":
            problem = str(first["ctx"]["error"])
        elif first["type"] in ("model_type", "dataclass_type"):
            problem = "expected keys and values, as in `name: value`."
        elif first["type"] == "too_long":
            limit = first["ctx"]["max_length"]
            problem = f"it has {len(first['input'])}, past the limit of {limit}."
        elif first["type"] == "too_short":
            problem = f"it needs at least {first['ctx']['min_length']}. Add one."
        elif first["type"] == "dict_type":
            problem = f"expected names and values, as in `n: 8`, not {str(first['input'])[:60]!r}."
        else:
            problem = f"{first['msg']}, not {str(first['input'])[:60]!r}."
        raise UsageError(f"{path}: {field and f'{field}: '}{problem}") from None
