name: cellwise
description: A CSR or dictionary-coded matrix and a row or column vector, cell by cell, into a dense y
extends: ../include/rowwise.yaml
sizes:
  rows: {default: 4096, required: true}
  cols: {default: 4096, required: true}
  # Of a CSR matrix. Indices may be in any order within a row, but none may repeat.
  nnz: {default: 838860, min: 0, max: 2147483647}
  entries: {default: 16, max: 256, verify_up_to: 256}
options:
  format: [csr, dictionary]
  operator: [multiply, add, subtract, divide, min, max]
  # A row vector has an element for each column.
  vector: [row, column]
  # The side of the operator on which the vector stands.
  side: [right, left]
derived:
  csr: format == "csr"
  by_column: vector == "row"
  length: by_column * cols + (not by_column) * rows
  choices: csr + (not csr) * entries
  operation: >-
    (operator == "add") + 2 * (operator == "subtract") + 3 * (operator == "divide")
    + 4 * (operator == "min") + 5 * (operator == "max") + 8 * (side == "left")
requires: ["not csr or nnz <= rows * cols"]
arguments:
  - {name: entries, type: int64, value: (not csr) * entries}
  - {name: operation, type: int32, value: operation}
  - {name: by_column, type: int32, value: by_column}
  - {name: indptr, type: int32, shape: [csr * (rows + 1)], role: in, optional: true}
  - {name: indices, type: int32, shape: [csr * nnz], role: in, optional: true}
  - {name: data, type: real, shape: [csr * nnz], role: in, optional: true}
  - name: codes
    type: uint8
    shape: [(not csr) * rows, (not csr) * cols]
    role: in
    range: [0, entries - 1]
    optional: true
  - {name: dictionary, type: real, shape: [(not csr) * entries], role: in, optional: true}
  - {name: v, type: real, shape: [length], role: in}
  - {name: y, type: real, shape: [rows, cols], role: out}
reference: reference.py:cellwise
inputs: reference.py:structure
precondition: precondition.py:well_formed
depth: 1
flops: rows * cols
bytes: rows * cols * (real_bytes + (not csr)) + csr * nnz * (real_bytes + 4)
baselines:
  - {name: SciPy, backend: cpu, function: "baselines.py:with_scipy"}

parameters:
  EVERY_CELL: [0, 1]
scalars:
  - {name: length, type: int64, value: length}
  - {name: choices, type: int64, value: choices}
scratch:
  - {name: table, type: real, shape: [(not EVERY_CELL) * length * choices]}
launches:
  - entry: tabulate
    when: not EVERY_CELL
    arguments: [length, choices, entries, operation, dictionary, v, table]
    grid: ["ceil_div(length * choices, 1024)"]
  - entry: from_csr
    when: csr
    arguments: [rows, cols, operation, by_column, indptr, indices, data, v, table, y]
  - entry: from_dictionary
    when: not csr
    arguments: [rows, cols, entries, operation, by_column, codes, dictionary, v, table, y]
