"""Says which device trains, and how to let TensorFlow use a GPU that it does not see."""

import os
from contextlib import suppress
from pathlib import Path

import tensorflow as tf

_ROOT = Path("/")
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"


def describe_device() -> str:
    """One line for the log."""
    if gpus := tf.config.get_visible_devices("GPU"):
        name = tf.config.experimental.get_device_details(gpus[0]).get("device_name", gpus[0].name)
        return f"Training on a GPU ({name}), with the tables on the CPU."
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or tf.config.list_physical_devices("GPU") or not (needs := _gpu_needs()):
        return "Training on the CPU."
    return f"Training on the CPU. To use this machine's NVIDIA GPU, {needs}."


def _gpu_needs() -> str | None:
    """None if the machine has no NVIDIA GPU."""
    libraries = f"run `pip install 'tensorflow[and-cuda]=={tf.__version__}'`"
    # Under Windows's WSL the driver shows as a library, and not as a device.
    if any(_ROOT.glob("dev/nvidia[0-9]*")) or any(_ROOT.glob("usr/lib/wsl/lib/libcuda.so*")):
        return libraries
    if any(map(_is_nvidia_gpu, _ROOT.glob("sys/bus/pci/devices/*"))):
        return f"install NVIDIA's driver (or give the container the GPU), and {libraries}"
    return None


def _is_nvidia_gpu(device: Path) -> bool:
    with suppress(OSError):
        vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
        return vendor == _NVIDIA_VENDOR and kind.startswith(_DISPLAY_CLASS)
    return False
