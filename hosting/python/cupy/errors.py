"""The exceptions that CuPy's compiler and driver raise."""

INVALID_VALUE, NOT_FOUND = 1, 500


class CompileException(Exception):
    def get_message(self) -> str:
        return str(self)


class CUDADriverError(RuntimeError):
    def __init__(self, message: str, status: int = INVALID_VALUE) -> None:
        super().__init__(message)
        self.status = status


def not_found(name: str, advice: str = "") -> CUDADriverError:
    return CUDADriverError(
        f"CUDA_ERROR_NOT_FOUND: named symbol not found: {name}{advice}", NOT_FOUND
    )
