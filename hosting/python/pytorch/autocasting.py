"""The CPU's autocast stands for the card's, which keeps more operators in float32."""

import threading
from typing import Any

import torch

# From PyTorch's documentation of autocast.
_IN_FLOAT32 = frozenset(
    """acos asin cosh sinh tan erfinv exp expm1 log log10 log1p log2 reciprocal rsqrt pow __pow__
    __rpow__ __rtruediv__ softplus softmax softmin log_softmax logsumexp layer_norm group_norm
    norm normalize renorm dist cdist pdist cosine_similarity sum prod cumsum cumprod""".split()  # noqa: SIM905
)
_THREAD = threading.local()


def is_on_for_the_card() -> bool:
    entered = vars(_THREAD).get("entered")
    return bool(entered and entered[-1])


def _widened(value: Any) -> Any:
    is_narrow = isinstance(value, torch.Tensor) and value.dtype in (torch.float16, torch.bfloat16)
    return value.float() if is_narrow else value


def call(function: Any, arguments: Any, keywords: Any, is_on_card: bool) -> Any:
    if not is_on_card:
        with torch._C._DisableAutocast():
            return function(*arguments, **keywords)
    if getattr(function, "__name__", "") in _IN_FLOAT32 and not keywords.get("dtype"):
        arguments = map(_widened, arguments)
        keywords = {name: _widened(value) for name, value in keywords.items()}
    return function(*arguments, **keywords)


def install() -> None:
    autocast = torch.amp.autocast_mode.autocast
    start, enter, leave = autocast.__init__, autocast.__enter__, autocast.__exit__

    def start_for_a_card(
        self: Any,
        device_type: str,
        dtype: Any = None,
        enabled: bool = True,
        *rest: Any,
        **keys: Any,
    ) -> None:
        self.is_for_a_card = device_type == "cuda" and enabled and dtype is not torch.float32
        if device_type == "cuda":
            device_type, dtype, enabled = "cpu", dtype or torch.float16, self.is_for_a_card
        start(self, device_type, dtype, enabled, *rest, **keys)

    def enter_and_note(self: Any) -> Any:
        vars(_THREAD).setdefault("entered", []).append(getattr(self, "is_for_a_card", False))
        return enter(self)

    def leave_and_note(self: Any, *exception: Any) -> Any:
        _THREAD.entered.pop()
        return leave(self, *exception)

    def for_the_cpu(function: Any) -> Any:
        return lambda device_type="cuda": function("cpu" if device_type == "cuda" else device_type)

    autocast.__init__ = start_for_a_card
    autocast.__enter__, autocast.__exit__ = enter_and_note, leave_and_note
    torch.is_autocast_enabled = for_the_cpu(torch.is_autocast_enabled)
    torch.get_autocast_dtype = torch.get_autocast_gpu_dtype = for_the_cpu(torch.get_autocast_dtype)
