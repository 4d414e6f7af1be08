"""A whole back end. It runs Python functions, and its device 1 has a stuck bit."""

import dataclasses

from gputool.devices import host


def list_devices(backend):
    (cpu,) = host.list_devices(backend)
    return [dataclasses.replace(cpu, id=f"{backend}:{i}", backend=backend) for i in (0, 1)]


def open_device(info):
    return Faulty(info) if info.index else host.HostBackend(info)


class Faulty(host.HostBackend):
    def download(self, buffer, target):
        target[:] = buffer[: target.size] | 1
