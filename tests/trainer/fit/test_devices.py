"""The line about the device, on mock machines."""

import pytest
import tensorflow as tf

from widedeep.trainer.fit import devices

GPU = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
CARD = "sys/bus/pci/devices/0000:01:00.0"
CPU = "Training on the CPU."
ADVICE = f"{CPU} To use this machine's NVIDIA GPU, "
PIP = f"run `pip install 'tensorflow[and-cuda]=={tf.__version__}'`."


@pytest.fixture
def describe(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_ROOT", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def describe(files, found=(), visible=()):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: found)
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: visible)
        return devices.describe_device()

    return describe


@pytest.mark.parametrize(
    ("files", "line"),
    [
        ({}, CPU),
        ({"dev/nvidia3": ""}, ADVICE + PIP),
        ({"usr/lib/wsl/lib/libcuda.so.1": ""}, ADVICE + PIP),
        (
            {f"{CARD}/vendor": "0x10de", f"{CARD}/class": "0x030200"},
            f"{ADVICE}install NVIDIA's driver (or give the container the GPU), and {PIP}",
        ),
        ({f"{CARD}/vendor": "0x10de", f"{CARD}/class": "0x060400"}, CPU),  # a bridge
        ({f"{CARD}/vendor": "0x8086", f"{CARD}/class": "0x030000"}, CPU),
    ],
)
def test_a_gpu_that_tensorflow_does_not_see(describe, files, line):
    assert describe(files) == line


def test_a_gpu_in_use_is_named(describe, monkeypatch):
    details = {GPU: {"device_name": "NVIDIA L4"}}
    monkeypatch.setattr(tf.config.experimental, "get_device_details", details.get)
    line = describe({"dev/nvidia0": ""}, found=[GPU], visible=[GPU])
    assert line == "Training on a GPU (NVIDIA L4), with the tables on the CPU."


def test_a_gpu_that_the_user_hid_gets_no_advice(describe, monkeypatch):
    assert describe({"dev/nvidia0": ""}, found=[GPU]) == CPU
    for hidden in ("", "-1"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden)
        assert describe({"dev/nvidia0": ""}) == CPU
