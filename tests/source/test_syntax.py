"""Signatures and types, as people really write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputool.source.syntax import SyntaxTree
from gputool.spec.languages.c_family import OPENCL


def parameters_of(code, keywords=()):
    (kernel,) = SyntaxTree(code, keywords).kernels().values()
    return [(p.name, p.type, p.is_pointer, "const" in p.qualifiers) for p in kernel.parameters]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("float const *__restrict__ x", ("x", "float", True, True)),
        ("float *const x", ("x", "float", True, False)),
        ("unsigned const int n", ("n", "unsigned int", False, True)),
        ("const std::size_t n = max(1, 2)", ("n", "size_t", False, True)),
        ("Pair<int, Pair<int, int>> pair", ("pair", "Pair", False, False)),
        ("struct Cell *cells", ("cells", "Cell", True, False)),
        ("int *", ("unnamed_0", "int", True, False)),
    ],
)
def test_a_parameter(written, read):
    assert parameters_of(f"__global__ void k({written}) {{}}") == [read]


@pytest.mark.parametrize(
    "head",
    [
        "static __global__ void k",
        "void __global__ k",
        'extern "C" __global__ void __launch_bounds__(2 * (1 + 1), 1) k',
        "template <class T, int N = (1 > 2)> __global__ void k",
        "__global__ void k(int n); __global__ void k",
        "@ junk; __global__ void k",
    ],
)
def test_a_kernel_is_found_whatever_stands_before_it(head):
    assert parameters_of(f"{head}(int n) {{}}") == [("n", "int", False, False)]


def test_opencls_qualifiers_are_no_types():
    code = "kernel void k(global const uint *restrict x, __local float4 *spare) {}"
    assert parameters_of(code, OPENCL.dialect.qualifiers) == [
        ("x", "uint", True, True),
        ("spare", "float4", True, False),
    ]


def test_aliases_and_structs():
    tree = SyntaxTree(
        "typedef float real, *reals; using index = long;"
        "typedef struct tag { real x, y[2][3]; static int count; int size(); } Point;"
    )
    assert tree.aliases() == {"real": "float", "index": "long", "Point": "tag"}
    fields = [(field.name, field.extents) for field in tree.structs()["tag"]]
    assert fields == [("x", ()), ("y", ("2", "3"))]


WORDS = "__global__ void k ( ) { } int * , ; template < > typedef struct using = [ ] é __constant__"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=30))
def test_broken_code_gives_only_names_that_it_has(words):
    code = " ".join(words)
    tree = SyntaxTree(code)
    names = [*tree.kernels(), *tree.aliases(), *tree.structs(), *tree.declared_names()]
    tree.host_set_constants()
    assert all(name in code or name == "unnamed" for name in names)
