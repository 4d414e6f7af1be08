import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputool.messages.errors import UsageError
from gputool.spec.expressions import Expression

NAMES = ("a", "b")
leaves = st.sampled_from(NAMES) | st.integers(0, 9).map(str)
TEMPLATES = ["({} + {})", "({} - {})", "({} * {})", "({} // (1 + {}**2))", "({} % (1 + {}**2))"]
TEMPLATES += ["next_pow2({} + {})"]
TEMPLATES += ["min({}, {})", "max({}, {})", "ceil_div({}, 1 + {}**2)", "({} < {})", "({} == {})"]
TEMPLATES += ["({} > 0 and {} > 1)", "({} > 2 or not {})", "(0 <= {} < {})"]
texts = st.recursive(
    leaves,
    lambda inner: st.builds(str.format, st.sampled_from(TEMPLATES), inner, inner),
    max_leaves=6,
)


@given(texts, st.integers(-9, 9), st.integers(-9, 9))
def test_both_readings_agree_with_python(text, a, b):
    functions = {"ceil_div": lambda x, y: -(-x // y)}
    functions["next_pow2"] = lambda x: next(2**i for i in range(200) if 2**i >= x)
    want = eval(text, functions | {"a": a, "b": b})
    expression = Expression(text, NAMES, "here")
    assert expression.value({"a": a, "b": b}) == want
    assert np.all(expression.values({"a": np.array([a, a]), "b": b}) == want)


@given(st.text("ab01(),.+-*/%<=>[]'_ :nor", max_size=20))
def test_any_text_gives_a_value_or_a_usage_error(text):
    try:
        outcome = Expression(text, NAMES, "here").value({"a": 3, "b": 0})
    except UsageError as error:
        assert str(error).startswith("here: ")
    else:
        assert isinstance(outcome, int | float)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("9**9**9", "too large"),
        ("a**a**a**a", "too large"),
        ("__import__('os')", "not allowed"),
        ("abs(a)", "unknown function 'abs'"),
        ("a.real", "not allowed"),
        ("'x' * 9", "not allowed"),
        ("[a][0]", "not allowed"),
        ("1 << a", "not allowed"),
        ("a if b else 1", "not allowed"),
        ("ceil_div(a", "Quote the expression"),
        ("aa + 1", "Did you mean 'a'"),
        ("a // b", "divides by zero"),
        ("a / 2", "not a whole number"),
        ("-" * 500 + "a", "more than 400 parts"),
        ("a+" * 600 + "a", "longer than"),
    ],
)
def test_refusals_name_the_cause(text, complaint):
    with pytest.raises(UsageError, match=complaint):
        Expression(text, NAMES, "here").integer({"a": 9, "b": 0})
