"""What each result of cuInit means on a machine that has a card, and what mends it."""

from dataclasses import dataclass

from gputool.diagnostics.builds import UPGRADE_DRIVER

NO_DEVICE, INVALID_DEVICE = 100, 101
KERNEL_LOG = "sudo dmesg | grep -i nvrm"


@dataclass(frozen=True)
class InitError:
    # NVIDIA's, less its CUDA_ERROR_.
    name: str
    meaning: str
    remedy: str


_RESTART_MPS = "echo quit | nvidia-cuda-mps-control; nvidia-cuda-mps-control -d"

INIT_ERRORS = {
    1: InitError(
        "INVALID_VALUE",
        "the driver refused a valid call, so a setting or a library in front of it is at fault",
        "env | grep -E '^(CUDA_|LD_PRELOAD)'  # unset these in turn",
    ),
    2: InitError(
        "OUT_OF_MEMORY",
        "the driver could not reserve memory or address space",
        "ulimit -v unlimited; free -h; nvidia-smi  # then free whichever memory is full",
    ),
    3: InitError(
        "NOT_INITIALIZED",
        "the driver failed to initialise, as when nvidia_uvm or its device file is missing",
        f"sudo nvidia-modprobe -u -c 0; {KERNEL_LOG}",
    ),
    34: InitError(
        "STUB_LIBRARY",
        "the libcuda that was loaded is the toolkit's stub, which is only for linking",
        f"{UPGRADE_DRIVER}, after removing that file. In a container: docker run --gpus all",
    ),
    # The runtime's number. A library that stands in front of the driver can pass it on.
    35: InitError("INSUFFICIENT_DRIVER", "the driver is older than CUDA needs", UPGRADE_DRIVER),
    36: InitError("CALL_REQUIRES_NEWER_DRIVER", "the driver is too old", UPGRADE_DRIVER),
    46: InitError(
        "DEVICE_UNAVAILABLE",
        "the card's compute mode admits no process, or only the one that has it",
        "nvidia-smi -q -d COMPUTE,PIDS  # wait for that process, or: sudo nvidia-smi -c DEFAULT",
    ),
    NO_DEVICE: InitError(
        "NO_DEVICE",
        "the driver finds no card that this process may use",
        "ls -l /dev/nvidia*; nvidia-smi -L  # this user needs those files, and MIG an instance",
    ),
    INVALID_DEVICE: InitError(
        "INVALID_DEVICE",
        "a card that the driver should use is not valid, as when one has failed",
        f"nvidia-smi -L; {KERNEL_LOG}  # name the good cards in CUDA_VISIBLE_DEVICES",
    ),
    102: InitError(
        "DEVICE_NOT_LICENSED",
        "this virtual GPU has no licence",
        "sudo systemctl restart nvidia-gridd; nvidia-smi -q | grep -i license",
    ),
    304: InitError(
        "OPERATING_SYSTEM",
        "a system call failed, as when a sandbox denies /dev/nvidia*, /proc or sockets",
        "sudo dmesg | grep -iE 'denied|seccomp|nvrm'  # allow that, or run outside the sandbox",
    ),
    802: InitError(
        "SYSTEM_NOT_READY",
        "a daemon that the driver needs is not running. With NVSwitch, it is the fabric manager",
        "sudo systemctl enable --now nvidia-fabricmanager  # its version must be the driver's",
    ),
    803: InitError(
        "SYSTEM_DRIVER_MISMATCH",
        "libcuda does not match the kernel module",
        "sudo reboot  # after a driver upgrade. Else reinstall the NVIDIA driver",
    ),
    804: InitError(
        "COMPAT_NOT_SUPPORTED_ON_DEVICE",
        "libcuda is newer than the kernel module, and this card has no forward compatibility",
        "sudo apt-get remove 'cuda-compat-*'  # or, after a driver upgrade, reboot",
    ),
    805: InitError(
        "MPS_CONNECTION_FAILED",
        "the MPS control daemon or its server cannot be reached",
        "nvidia-cuda-mps-control -d  # with this CUDA_MPS_PIPE_DIRECTORY. Unset it to go without",
    ),
    806: InitError(
        "MPS_RPC_FAILURE",
        "a call to the MPS server failed",
        f"{_RESTART_MPS}  # this stops MPS for every client",
    ),
    807: InitError(
        "MPS_SERVER_NOT_READY",
        "the MPS server is starting, or is recovering from a fault",
        'tail "${CUDA_MPS_LOG_DIRECTORY:-/var/log/nvidia-mps}/server.log"  # then try again',
    ),
    808: InitError(
        "MPS_MAX_CLIENTS_REACHED",
        "the MPS server has as many clients as it can hold",
        "echo ps | nvidia-cuda-mps-control  # wait for one of these to end",
    ),
    809: InitError(
        "MPS_MAX_CONNECTIONS_REACHED",
        "the MPS server's clients have taken all of the card's connections",
        "export CUDA_DEVICE_MAX_CONNECTIONS=1  # in each client, or run fewer",
    ),
    999: InitError(
        "UNKNOWN",
        "the driver has an internal fault, often in nvidia_uvm after a suspend",
        "sudo modprobe -r nvidia_uvm; sudo modprobe nvidia_uvm  # or reboot. A container needs "
        "/dev/nvidia-uvm",
    ),
}
UNLISTED = InitError(
    "", "the driver gave an error that gputool does not know", f"nvidia-smi; {KERNEL_LOG}"
)
