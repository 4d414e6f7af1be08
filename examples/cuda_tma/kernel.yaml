name: affine
source: kernel.cu
entry: affine
arch: sm_90
reference: reference.py:reference
sizes:
  rows: {default: 512, max: 65536}
  cols: {default: 512, max: 65536}
# A tensor map's rows are multiples of 16 bytes.
requires: [cols % 4 == 0]
parameters:
  ROWS: [8, 4, 16]
block: [32, ROWS]
grid: ["ceil_div(cols, 32)", "ceil_div(rows, ROWS)"]
arguments:
  - {name: x, type: float32, shape: [rows, cols], role: in}
  - {name: y, type: float32, shape: [rows, cols], role: out}
  - {name: x_map, type: tensor_map, array: x, box: [ROWS, 32]}
  - {name: y_map, type: tensor_map, array: y, box: [ROWS, 32]}
