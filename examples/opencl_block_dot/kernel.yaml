name: block_dot
source: kernel.cl
entry: block_dot
structs:
  Weights: {scale: float16, pairs: [uint8, 8]}
sizes:
  rows: {default: 256, max: 4096}
  blocks: {default: 64, max: 256}
parameters:
  BLOCK: [16, 64]
block: [BLOCK]
grid: [rows]
arguments:
  - {name: blocks, type: int32, value: blocks}
  - {name: w, type: Weights, shape: [rows, blocks], role: in, range: [-4, 4]}
  - {name: x, type: float32, shape: [16 * blocks], role: in, range: [-1000, 1000]}
  - {name: sums, type: float32, shape: [BLOCK], role: local}
  - {name: y, type: float32, shape: [rows], role: out}
reference: reference.py:block_dot
