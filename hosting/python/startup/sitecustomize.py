"""Each Python under `gputool run` imports this as it starts, whether or not it has gputool."""

import importlib.machinery
import importlib.util
import os
import socket
import sys


class _Absent:
    """Speaks up once the program imports something that gputool would have had to prepare."""

    def find_spec(self, name: str, *_: object) -> None:
        if name in ("torch", "triton", "cupy", "numba.cuda") and self in sys.meta_path:
            sys.meta_path.remove(self)
            reason = (
                f"{sys.executable} imports {name}, and has no gputool. Install gputool there, "
                f"with its `{'triton' if name[0] == 't' else 'emulate'}` extra"
            )
            with socket.socket(socket.AF_UNIX) as supervisor:
                if supervisor.connect_ex("\0" + os.environ.get("GPUTOOL_RUN", "")) == 0:
                    supervisor.sendall(b"C" + reason.encode(errors="replace"))


def _run_the_hidden_one() -> None:
    here = os.path.dirname(__file__)  # noqa: PTH120 - pathlib would slow every start
    others = [folder for folder in sys.path if folder != here]
    spec = importlib.machinery.PathFinder.find_spec(__name__, others)
    if spec and spec.loader:
        sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


try:
    from gputool.hosting.python import hooks
except ImportError:
    sys.meta_path.insert(0, _Absent())
else:
    hooks.install()
_run_the_hidden_one()
