def centre(x):
    return x - x.max()
