name: block_sums
language: numba
source: kernel.py
entry: block_sums
reference: reference.py:reference
sizes: {n: {default: 1000, max: 5000}}
parameters: {TILE: [32, 128]}
block: [TILE]
grid: ["ceil_div(n, TILE)"]
arguments:
  - {name: x, type: float32, shape: [n], role: in}
  - {name: sums, type: float32, shape: [1], role: inout}
