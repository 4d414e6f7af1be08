name: rms_norm
source: kernel.py
language: triton
entry: rms_norm
sizes:
  rows: {default: 64, max: 4096}
  cols: {default: 768, max: 16384}
parameters:
  BLOCK: [256, 1024]
  num_warps: [4]
grid: [rows]
arguments:
  - {name: x, type: float32, shape: [rows, cols], role: in, range: [-100, 100]}
  - {name: weight, type: float32, shape: [cols], role: in, range: [-2, 2]}
  - {name: y, type: float32, shape: [rows, cols], role: out}
  - {name: cols, type: int32, value: cols}
reference: reference.py:rms_norm
depth: cols
