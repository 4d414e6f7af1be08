"""A program built for an open device."""

from collections.abc import Mapping
from typing import Any

from gputool.devices.protocol import Backend, Buffer, KernelFault, Launcher
from gputool.spec.plan import Launch, Plan, Program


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
        except Exception as error:
            raise KernelFault("build_failed", f"{type(error).__name__}: {error}") from error

    def launch(self, plan: Plan, launch: Launch, values: Mapping[str, Any]) -> Any:
        """Queues one launch. `values` has the plan's buffers and scalars by name.

        A Python function may return its outputs instead of writing them.
        """
        if self._launchers:
            return self._launchers[launch.entry](launch, [values[n] for n in launch.arguments])
        arrays = {array.name: array for array in plan.arrays}
        arguments = {
            name: self._backend.as_array(values[name], arrays[name])
            if name in arrays
            else values[name].item()
            for name in launch.arguments
        }
        keywords = {"device": self._backend.info, **plan.keywords, **arguments}
        try:
            return self._functions[launch.entry](**keywords)
        except ImportError as error:
            raise KernelFault("invalid", f"{error.name or error} is not installed") from error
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
                self._backend.as_array(buffers[array.name], array)[...] = result.reshape(
                    array.shape
                )
