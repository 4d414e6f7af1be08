def reference(x, sums, **_):
    return sums + x.sum()
