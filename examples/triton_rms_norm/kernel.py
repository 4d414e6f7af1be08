import triton
import triton.language as tl


@triton.jit
def rms_norm(x, weight, y, cols, BLOCK: tl.constexpr):
    """Divides a row by its root mean square, BLOCK columns at a time. One program takes a row."""
    start = tl.program_id(0).to(tl.int64) * cols
    squares = tl.zeros([BLOCK], tl.float32)
    for first in range(0, cols, BLOCK):
        at = first + tl.arange(0, BLOCK)
        value = tl.load(x + start + at, mask=at < cols, other=0.0)
        squares += value * value
    scale = tl.rsqrt(tl.sum(squares) / cols + 1e-6)
    for first in range(0, cols, BLOCK):
        at = first + tl.arange(0, BLOCK)
        value = tl.load(x + start + at, mask=at < cols) * tl.load(weight + at, mask=at < cols)
        tl.store(y + start + at, value * scale, mask=at < cols)
