"""A program built for an open device."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

from gputool.devices.protocol import Backend, Buffer, Launcher
from gputool.devices.status import KernelFault, Status
from gputool.spec.functions import PythonFunction
from gputool.spec.plan import Plan, Program

# Queues one launch. A Python function may return its outputs instead of writing them.
Step = Callable[[], Any]


def _not_installed(error: ImportError) -> KernelFault:
    return KernelFault(
        Status.NOT_APPLICABLE, f"{error.name} is not installed" if error.name else str(error)
    )


def _call_python(function: Callable[..., Any], keywords: Mapping[str, Any]) -> Any:
    try:
        return function(**keywords)
    except ImportError as error:
        raise _not_installed(error) from error
    except NotImplementedError as error:
        raise KernelFault(Status.NOT_APPLICABLE, str(error)) from error
    except Exception as error:
        raise KernelFault(Status.LAUNCH_FAILED, f"{type(error).__name__}: {error}") from error


def run_steps(steps: list[Step]) -> Any:
    returned = None
    for step in steps:
        returned = step()
    return returned


class Executable:
    def __init__(self, backend: Backend, program: Program) -> None:
        self._backend = backend
        self._launchers: dict[str, Launcher] = {}
        self._functions: dict[str, Any] = {}
        if program.language != "python":
            self._launchers = backend.build(program)
            return
        try:
            for name, _ in program.entries:
                function = PythonFunction(program.path, program.text, name, "", program.pickled)
                self._functions[name] = function.resolve()
        except ImportError as error:
            raise _not_installed(error) from error
        except Exception as error:
            raise KernelFault(Status.BUILD_FAILED, f"{type(error).__name__}: {error}") from error

    def bind(self, plan: Plan, buffers: Mapping[str, Buffer]) -> list[Step]:
        """The plan's launches with their arguments made ready, which a timing must not count."""
        if self._launchers:
            values = _with_aliases(plan, {**plan.scalars, **buffers})
            return [
                functools.partial(
                    self._launchers[launch.entry], launch, [values[n] for n in launch.arguments]
                )
                for launch in plan.launches
            ]
        scalars = {name: value.item() for name, value in plan.scalars.items()}
        arrays = {a.name: self._backend.as_array(buffers[a.name], a) for a in plan.arrays}
        values = _with_aliases(plan, scalars | arrays)
        common = {"device": self._backend.info, **plan.keywords}
        return [
            functools.partial(
                _call_python,
                self._functions[launch.entry],
                common | {name: values[name] for name in launch.arguments},
            )
            for launch in plan.launches
        ]

    def run(self, plan: Plan, buffers: Mapping[str, Buffer]) -> None:
        self.deliver(plan, buffers, run_steps(self.bind(plan, buffers)))

    def deliver(self, plan: Plan, buffers: Mapping[str, Buffer], returned: Any) -> None:
        """Copies what a Python function returned into the outputs. A library is not timed on it."""
        if returned is not None:
            outputs = [array for array in plan.arrays if array.role in ("out", "inout")]
            for array in outputs:
                target = self._backend.as_array(buffers[array.name], array)
                # NumPy and CuPy both take any library's tensor this way.
                library = sys.modules[type(target).__module__.partition(".")[0]]
                try:
                    result = returned[array.name] if isinstance(returned, dict) else returned
                    target[...] = library.from_dlpack(result).reshape(array.shape)
                except Exception as error:
                    problem = f"what it returned is not the output {array.name}: {error}"
                    raise KernelFault(Status.LAUNCH_FAILED, problem) from error


def _with_aliases(plan: Plan, values: dict[str, Any]) -> dict[str, Any]:
    for output, stored in plan.aliases.items():
        values[output] = values[stored]
    return values
