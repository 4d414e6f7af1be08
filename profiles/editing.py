"""Changes a YAML file's data, and as little of its text as it can.

It works from the marks of the parser that read the file, so the two cannot disagree. Lines that
hold nothing changed stay as they are, and no comment is ever dropped.
"""

import io
import re
from collections.abc import Iterator
from typing import Any

import yaml

from gputool.spec.documents import Document, Dumper

# With the breaks that YAML knows, which are fewer than Python's.
_LINE = re.compile("[^\r\n\x85\u2028\u2029]*(?:\r\n|[\r\n\x85\u2028\u2029])")


def same(first: Any, second: Any) -> bool:
    """As ==, except that NaN is itself."""
    if first == second or type(first) is not type(second):
        return bool(first == second)
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(same(first[key], second[key]) for key in first)
    if isinstance(first, list):
        return len(first) == len(second) and all(map(same, first, second))
    return bool(first != first and second != second)


def rewritings(document: Document, data: Any) -> Iterator[str]:
    """Texts that should hold `data`, the least changed first. The caller must read them back."""
    editor = _Editor(document)
    if _is_block(document.root):
        yield editor.edited(document.root, document.data, data)
    # For a file in flow style, or one where an alias stands for something that has changed.
    yield "".join(f"{comment}\n" for comment in editor.comments.values()) + _dump(
        data, document.root, document.data
    )


def _node(data: Any, was: Any = None, old: Any = None) -> Any:
    """A plain value that `was` there keeps its spelling, so that 12.10 does not become 12.1."""
    if isinstance(was, yaml.ScalarNode) and same(old, data):
        return yaml.ScalarNode(was.tag, was.value, style=was.style or None)
    node = Dumper(io.StringIO(), default_flow_style=None, sort_keys=False).represent_data(data)
    if isinstance(was, yaml.MappingNode) and isinstance(data, dict):
        parts = {key.value: value for key, value in was.value}
        pairs = zip(node.value, data.items(), strict=True)
        node.value = [
            (key, _node(v, parts.get(key.value), old.get(k))) for (key, _), (k, v) in pairs
        ]
    elif isinstance(was, yaml.SequenceNode) and isinstance(data, list):
        kept = list(map(_node, data, was.value, old))
        node.value[: len(kept)] = kept
    return node


def _dump(data: Any, was: Any = None, old: Any = None) -> str:
    """In block style at the top, with each list or mapping of plain values on one line."""
    node = _node(data, was, old)
    node.flow_style = False
    return str(yaml.serialize(node, Dumper=Dumper, width=4096))


def _is_block(node: Any) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _removed(old: list[Any], new: list[Any]) -> list[int]:
    """The places of the items that `new` lacks. Empty if it differs in any other way."""
    removed: list[int] = []
    for place, item in enumerate(old):
        kept = place - len(removed)
        if kept == len(new) or not same(item, new[kept]):
            removed.append(place)
    return removed if len(removed) == len(old) - len(new) else []


class _Editor:
    def __init__(self, document: Document) -> None:
        text = document.text
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._lines = _LINE.findall(text if text.endswith(("\n", "\r")) else text + self._newline)
        # For each line that has any, the column at which its last token ends.
        self._content: dict[int, int] = {}
        for token in document.tokens():
            start, end = token.start_mark, token.end_mark
            if (start.line, start.column) != (end.line, end.column):
                for number in range(start.line, end.line):
                    self._content[number] = len(self._lines[number])
                if end.column:
                    self._content[end.line] = end.column
        rests = ((i, line[self._content.get(i, 0) :].strip()) for i, line in enumerate(self._lines))
        self.comments = {number: rest for number, rest in rests if rest.startswith("#")}

    def edited(self, root: Any, old: Any, new: Any) -> str:
        self._edit(root, old, new)
        return "".join(self._lines)

    def _edit(self, node: Any, old: Any, new: Any) -> None:
        """A slot of `_lines` may become any number of lines, so that the marks stay true."""
        if isinstance(new, list):
            self._edit_items(node, old, new)
            return
        column = node.value[-1][0].start_mark.column
        pairs = {key.value: (key, value) for key, value in node.value}
        last = self._last_line(node)
        for key, (name, value) in pairs.items():
            if key in old and key not in new:
                self._replace(name, value, "")
        for key, wanted in new.items():
            if key in old and same(old[key], wanted):
                continue
            if key not in pairs:
                self._lines[last] += self._indented(_dump({key: wanted}), column)
                continue
            name, value = pairs[key]
            # An alias has the marks of its anchor.
            is_own = value.start_mark.line >= name.start_mark.line
            can_descend = type(wanted) is type(old[key]) and wanted and _is_block(value) and is_own
            is_shorter = can_descend and isinstance(wanted, list) and len(wanted) < len(old[key])
            if is_shorter and (removed := _removed(old[key], wanted)):
                dashes = self._dash_column(value)
                for item in map(value.value.__getitem__, removed):
                    self._replace(item, item, "", dashes)
            elif can_descend and not is_shorter:
                self._edit(value, old[key], wanted)
            else:
                self._replace(name, value, _dump({key: wanted}, node, old))

    def _edit_items(self, node: Any, old: list[Any], new: list[Any]) -> None:
        column, last = self._dash_column(node), self._last_line(node)
        for item, before, after in zip(node.value, old, new, strict=False):
            if same(before, after):
                continue
            if _is_block(item) and isinstance(before, dict) and isinstance(after, dict):
                self._edit(item, before, after)
            else:
                self._replace(
                    item, item, _dump([after], yaml.SequenceNode("", [item]), [before]), column
                )
        if added := new[len(old) :]:
            self._lines[last] += self._indented(_dump(added), column)

    def _dash_column(self, node: Any) -> int:
        lines = self._lines[node.start_mark.line :]
        first = next((line for line in lines if line.lstrip().startswith("-")), lines[0])
        return len(first) - len(first.lstrip(" "))

    def _last_line(self, node: Any) -> int:
        """A block ends where the next thing starts, which is past the comments on that."""
        end = node.end_mark
        last = end.line - 1 if _is_block(node) or not end.column else end.line
        return next((i for i in range(last, 0, -1) if i in self._content), 0)

    def _replace(self, first: Any, last: Any, text: str, column: int | None = None) -> None:
        """Puts `text` in place of the lines from one node to another, and keeps their comments."""
        top = first.start_mark.line
        column = first.start_mark.column if column is None else column
        numbers = range(top, max(top, self._last_line(last)) + 1)
        lines, prefix = text.splitlines(), self._lines[top][:column]
        comments = [self.comments[number] for number in numbers if number in self.comments]
        if lines and top in self.comments:
            lines[0] += f"  {comments.pop(0)}"
        for number in numbers:
            self._lines[number] = ""
        # The prefix may hold the dash of a list's item.
        if lines := [*lines, *comments] or ([""] if prefix.strip() else []):
            self._lines[top] = prefix + self._indented("\n".join(lines), column)[column:]

    def _indented(self, text: str, column: int) -> str:
        lines = text.removesuffix("\n").split("\n")
        return "".join(" " * column + line + self._newline for line in lines)
