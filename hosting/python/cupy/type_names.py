"""How CuPy spells NumPy's types in C++."""

from typing import Any

import numpy as np

_NAMES = {
    **{"bool": "bool", "float16": "float16", "float32": "float", "float64": "double"},
    **{"complex64": "thrust::complex<float>", "complex128": "thrust::complex<double>"},
    **{"int8": "signed char", "int16": "short", "int32": "int", "int64": "long long"},
    **{"uint8": "unsigned char", "uint16": "unsigned short", "uint32": "unsigned int"},
    "uint64": "unsigned long long",
}


def get_typename(dtype: Any, type_decls: object = None) -> str:
    if (name := np.dtype(dtype).name) not in _NAMES:
        raise TypeError(f"Unsupported dtype {name}")
    return _NAMES[name]
