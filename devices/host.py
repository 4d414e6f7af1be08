"""The name by which users' own back ends import the `cpu` one, to build on it."""

from gputool.devices.cpu.backend import HostBackend, list_devices, open_device

__all__ = ["HostBackend", "list_devices", "open_device"]
