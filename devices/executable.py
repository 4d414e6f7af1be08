"""A program built for an open device."""

import sys
from collections.abc import Mapping
from typing import Any

from gputool.devices.protocol import Backend, Buffer, KernelFault, Launcher
from gputool.spec.plan import Launch, Plan, Program


def _not_installed(error: ImportError) -> KernelFault:
    return KernelFault("invalid", f"{error.name} is not installed" if error.name else str(error))


class Executable:
    def __init__(self, backend: Backend, program: Program) -> None:
        self._backend = backend
        self._launchers: dict[str, Launcher] = {}
        self._functions: dict[str, Any] = {"__name__": "gputool_program"}
        if program.language != "python":
            self._launchers = backend.build(program)
            return
        try:
            exec(compile(program.text, "<program>", "exec"), self._functions)
        except ImportError as error:
            raise _not_installed(error) from error
        except Exception as error:
            raise KernelFault("build_failed", f"{type(error).__name__}: {error}") from error

    def launch(self, plan: Plan, launch: Launch, values: Mapping[str, Any]) -> Any:
        """Queues one launch. `values` has the plan's buffers and scalars by name.

        A Python function may return its outputs instead of writing them.
        """
        stored = [plan.aliases.get(name, name) for name in launch.arguments]
        if self._launchers:
            return self._launchers[launch.entry](launch, [values[name] for name in stored])
        arrays = {a.name: self._backend.as_array(values[a.name], a) for a in plan.arrays}
        arguments = {
            keyword: arrays[name] if name in arrays else values[name].item()
            for keyword, name in zip(launch.arguments, stored, strict=True)
        }
        keywords = {"device": self._backend.info, **plan.keywords, **arguments}
        try:
            return self._functions[launch.entry](**keywords)
        except ImportError as error:
            raise _not_installed(error) from error
        except NotImplementedError as error:
            raise KernelFault("invalid", str(error)) from error
        except Exception as error:
            raise KernelFault("launch_failed", f"{type(error).__name__}: {error}") from error

    def run(self, plan: Plan, buffers: Mapping[str, Buffer]) -> Any:
        values, returned = {**plan.scalars, **buffers}, None
        for launch in plan.launches:
            returned = self.launch(plan, launch, values)
        return returned

    def deliver(self, plan: Plan, buffers: Mapping[str, Buffer], returned: Any) -> None:
        """Copies what a Python function returned into the outputs. A library is not timed on it."""
        if returned is not None:
            outputs = [array for array in plan.arrays if array.role in ("out", "inout")]
            for array in outputs:
                result = returned[array.name] if isinstance(returned, dict) else returned
                target = self._backend.as_array(buffers[array.name], array)
                # NumPy and CuPy both take any library's tensor this way.
                library = sys.modules[type(target).__module__.partition(".")[0]]
                target[...] = library.from_dlpack(result).reshape(array.shape)
