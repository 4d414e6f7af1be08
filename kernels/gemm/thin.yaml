# What the variants on thin.h share. Each derives `height`, `width`, `pieces` and `slice`.
# The depth is cut until there are WAVES work-groups for each compute unit.
entry: multiply_thin
scalars:
  - {name: height, type: int64, value: height}
  - {name: width, type: int64, value: width}
  - {name: slice, type: int64, value: slice}
scratch:
  - {name: products, type: accumulator, shape: ["(slice < k) * ceil_div(k, slice)", batch, m, n]}
launches:
  - grid: ["pieces * ceil_div(k, slice)"]
  - entry: add_slices
    when: slice < k
    arguments: [batch, m, n, k, slice, alpha, beta, products, c]
    block: [helper_threads]
    grid: ["ceil_div(batch * m * n, helper_items)"]
