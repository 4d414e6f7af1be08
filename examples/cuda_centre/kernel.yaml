name: centre
source: centre.cu
entry: centre
sizes: {n: {default: 100000, max: 1000000}}
block: [64]
grid: [8]
cooperative: true
arguments:
  - {name: n, type: int64, value: n}
  - {name: x, type: float32, shape: [n], role: in, range: [-100, 100]}
  - {name: y, type: float32, shape: [n], role: out}
scratch:
  - {name: largest_of_block, type: float32, shape: [8]}
reference: reference.py:centre
