"""Reads kernels and the types that they use from preprocessed source, with tree-sitter.

One grammar, CUDA's, serves OpenCL C and HIP too. It needs no headers, and recovers after an error.
"""

import functools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser, Query, QueryCursor

_GRAMMAR = Language(tree_sitter_cuda.language())
_IN_BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
# The grammar takes these in only some of the places where compilers do.
_ATTRIBUTE = re.compile(
    r"\b(__attribute__|__declspec|alignas|__(launch_bounds|align|cluster_dims|maxnreg)__)\s*"
    + _IN_BRACKETS
)
_WORD = re.compile(r"\w+")
_KERNEL_QUALIFIERS = {"kernel", "__kernel", "__global__"}
_QUALIFIERS = ("type_qualifier", "storage_class_specifier", "__global__")
_NAMES = ("identifier", "field_identifier", "type_identifier", "primitive_type")
_POINTERS = ("pointer_declarator", "abstract_pointer_declarator")
_ARRAYS = ("array_declarator", "abstract_array_declarator")
_DECLARED_NAMES = """
    (_ declarator: [(identifier) (field_identifier) (type_identifier)] @found)
    (reference_declarator (identifier) @found)
    (variadic_declarator (identifier) @found)
    (structured_binding_declarator (identifier) @found)
    (parenthesized_declarator (identifier) @found)
    (type_parameter_declaration (type_identifier) @found)
    (optional_type_parameter_declaration name: (_) @found)
    (variadic_type_parameter_declaration (type_identifier) @found)
    (alias_declaration name: (_) @found)
    (using_declaration (qualified_identifier name: (identifier) @found))
    (namespace_definition name: (_) @found)
    (struct_specifier name: (_) @found)
    (class_specifier name: (_) @found)
    (union_specifier name: (_) @found)
    (enum_specifier name: (_) @found)
    (enumerator name: (_) @found)
    (statement_identifier) @found
"""


@dataclass(frozen=True)
class Variable:
    name: str
    # As the source spells it, with no qualifiers or namespaces.
    type: str
    # Without their underscores. In `float *const x`, only the pointer is constant: it has none.
    qualifiers: frozenset[str]
    is_pointer: bool
    # The text between each pair of square brackets.
    extents: tuple[str, ...]


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: list[Variable]
    template: list[Variable]
    body: str


@functools.cache
def _query(pattern: str) -> Query:
    return Query(_GRAMMAR, pattern)


class SyntaxTree:
    def __init__(self, code: str, keywords: Collection[str] = ()) -> None:
        """`keywords` are the qualifiers that the dialect adds to the grammar's."""
        self._code = code
        text = _ATTRIBUTE.sub(lambda attribute: " " * len(attribute[0]), code)
        for keyword in keywords:
            # `const` may stand wherever they do. The offsets stay, so the real word is still known.
            text = re.sub(rf"\b{keyword}\b", "const".ljust(len(keyword)), text)
        self._root = Parser(_GRAMMAR).parse(text.encode("ascii", "replace")).root_node

    def declared_names(self) -> set[str]:
        return {self._text(name) for name in self._find(_DECLARED_NAMES)}

    def kernels(self) -> dict[str, Signature]:
        """Of a template and its specialisations, the first."""
        kernels: dict[str, Signature] = {}
        for function in self._find("(function_definition body: (_)) @found"):
            if _KERNEL_QUALIFIERS & self._qualifiers(function):
                declarator = function.child_by_field_name("declarator")
                if declarator and declarator.type == "function_declarator":
                    signature = self._signature(function, declarator)
                    kernels.setdefault(signature.name, signature)
        return kernels

    def aliases(self) -> dict[str, str]:
        """The type that each `typedef` and `using` names, unless it is a pointer or an array."""
        named = {
            alias.name: alias.type
            for definition in self._find("(type_definition) @found")
            for alias in self._variables(definition)
            if not (alias.is_pointer or alias.extents)
        }
        for definition in self._find("(alias_declaration type: (_ !declarator)) @found"):
            if target := definition.child_by_field_name("type"):
                named[self._field_text(definition, "name")] = self._type_of(target)
        return named

    def structs(self) -> dict[str, list[Variable]]:
        """The fields of each, by its tag and by the name that a `typedef` gives it."""
        fields = {}
        for struct in self._find("(struct_specifier body: (_)) @found"):
            body = struct.child_by_field_name("body")
            assert body and struct.parent
            members = [
                variable
                for member in body.named_children
                if member.type == "field_declaration" and "static" not in self._qualifiers(member)
                for variable in self._variables(member)
            ]
            fields[self._type_of(struct.parent) or self._field_text(struct, "name")] = members
            fields[self._field_text(struct, "name")] = members
        fields.pop("", None)
        return fields

    def host_set_constants(self) -> list[Variable]:
        """The `__constant__` variables that have no initialiser."""
        return [
            variable
            for declaration in self._find("(declaration) @found")
            if "__constant__" in self._qualifiers(declaration)
            and not any(child.type == "init_declarator" for child in declaration.children)
            for variable in self._variables(declaration)
        ]

    def _find(self, pattern: str) -> list[Node]:
        found = QueryCursor(_query(pattern)).captures(self._root).get("found", [])
        return sorted(found, key=lambda node: node.start_byte)

    def _text(self, node: Node) -> str:
        return self._code[node.start_byte : node.end_byte]

    def _field_text(self, node: Node, field: str) -> str:
        child = node.child_by_field_name(field)
        return self._text(child) if child else ""

    def _signature(self, function: Node, declarator: Node) -> Signature:
        listed = declarator.child_by_field_name("parameters")
        assert listed and function.parent
        parameters = [
            self._variable(parameter, parameter.child_by_field_name("declarator"), f"unnamed_{i}")
            for i, parameter in enumerate(listed.named_children)
            if self._text(parameter) != "void"
        ]
        template = function.parent.child_by_field_name("parameters")
        return Signature(
            self._last_name(declarator.child_by_field_name("declarator")),
            parameters,
            [self._template_parameter(p) for p in template.named_children] if template else [],
            self._field_text(function, "body")[1:-1],
        )

    def _template_parameter(self, parameter: Node) -> Variable:
        if parameter.child_by_field_name("type"):
            return self._variable(parameter, parameter.child_by_field_name("declarator"), "unnamed")
        names = [child for child in parameter.children if child.type == "type_identifier"]
        name = self._text(names[0]) if names else "unnamed"
        return Variable(name, "typename", frozenset(), False, ())

    def _variables(self, declaration: Node) -> Iterator[Variable]:
        for declarator in declaration.children_by_field_name("declarator"):
            if declarator.type != "function_declarator":
                yield self._variable(declaration, declarator, "unnamed")

    def _variable(self, declaration: Node, declarator: Node | None, unnamed: str) -> Variable:
        is_pointer, extents = False, list[str]()
        while declarator and declarator.type not in _NAMES:
            is_pointer |= declarator.type in _POINTERS
            if declarator.type in _ARRAYS:
                extents.insert(0, self._field_text(declarator, "size"))
            inner = (c for c in declarator.children if c.type in _NAMES or "declarator" in c.type)
            declarator = declarator.child_by_field_name("declarator") or next(inner, None)
        return Variable(
            self._text(declarator) if declarator else unnamed,
            self._type_of(declaration),
            frozenset(word.strip("_") for word in self._qualifiers(declaration)),
            is_pointer,
            tuple(extents),
        )

    def _type_of(self, declaration: Node) -> str:
        kind = declaration.child_by_field_name("type")
        if kind is None:
            return ""
        if kind.type == "sized_type_specifier":
            words = (child for child in kind.children if child.type != "type_qualifier")
            return " ".join(map(self._text, words))
        if kind.type.endswith("_specifier") and not kind.child_by_field_name("name"):
            # As in `typedef struct { ... } Name`.
            return self._field_text(declaration, "declarator")
        return self._last_name(kind)

    def _last_name(self, node: Node | None) -> str:
        """`c` of `struct a::b<int>::c<2>`."""
        while node and (inner := node.child_by_field_name("name")):
            node = inner
        return self._text(node) if node else ""

    def _qualifiers(self, declaration: Node) -> set[str]:
        """The words around its type, as the source has them."""
        kind = declaration.child_by_field_name("type")
        # In `unsigned const int`, a qualifier stands inside the type.
        inside = kind.children if kind and kind.type == "sized_type_specifier" else []
        return {
            word[0]
            for child in [*declaration.children, *inside]
            if child.type in _QUALIFIERS and (word := _WORD.match(self._code, child.start_byte))
        }
