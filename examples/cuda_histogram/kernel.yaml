name: histogram
source: kernel.cu
entry: histogram
sizes: {n: 16777216}
parameters:
  BLOCK: [256, 64, 1024]
  ITEMS: [16, 4, 64]
block: [BLOCK]
grid: ["ceil_div(n, BLOCK * ITEMS)"]
arguments:
  - {name: n, type: int64, value: n}
  - {name: bytes, type: uint8, shape: [n], role: in, range: [0, 255]}
  # The kernel adds to it, so it is `inout`. gputool.load starts it at zero if it is not passed.
  - {name: counts, type: int32, shape: [256], role: inout, range: [0, 1000], optional: true}
reference: reference.py:histogram
bytes: n
