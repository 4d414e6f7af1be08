"""A back end for the language of test_languages.py, where a kernel is `NAME: OUTPUT = FORMULA`."""

import dataclasses

from gputool.devices import host
from gputool.devices.protocol import Built


def list_devices(backend):
    (cpu,) = host.list_devices(backend)
    return [dataclasses.replace(cpu, id=f"{backend}:0", backend=backend)]


def open_device(info):
    return FormulaBackend(info)


class FormulaBackend(host.HostBackend):
    def build(self, program):
        ((entry, formals),) = program.entries
        output, formula = program.text.removeprefix(f"{entry}:").split("=")

        def launcher(launch, arguments):
            names = dict(program.constants)
            for formal, argument in zip(formals, arguments, strict=True):
                names[formal.name] = argument.view(formal.dtype) if formal.is_array else argument
            names[output.strip()][:] = eval(formula, names)

        return Built({entry: launcher}, house=None)
