name: row_norm
source: kernel.cl
entry: row_norm
sizes: {rows: 1024, cols: 2048}
parameters:
  BLOCK: [64, 16, 256]
  UNROLL: [1, 8]
block: [BLOCK]
grid: [rows]
arguments:
  - {name: rows, type: int32, value: rows}
  - {name: cols, type: int32, value: cols}
  - {name: x, type: float32, shape: [rows, cols], role: in}
  - {name: y, type: float32, shape: [rows], role: out}
reference: reference.py:row_norm
bytes: 4 * rows * (cols + 1)
