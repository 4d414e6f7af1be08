name: any_peak
source: kernel.cl
entry: any_peak
sizes:
  rows: {default: 256, max: 4096}
  cols: {default: 1000, max: 4096}
parameters:
  BLOCK: [16, 64]
block: [BLOCK]
grid: [rows]
arguments:
  - {name: cols, type: int32, value: cols}
  - {name: x, type: float32, shape: [rows, cols], role: in}
  - {name: peak, type: int32, shape: [rows], role: out}
finite_only: true
check: reference.py:check
