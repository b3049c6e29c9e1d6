"""Devices, with a mock in place of the GPU."""

import types

import numpy as np
import paddle
import pytest

import parlkit
from parlkit import UsageError
from parlkit.engine import Engine, tensors

from support.models import Net
from support.runs import short_run


@pytest.fixture
def gpu(monkeypatch):
    """A GPU build with one GPU. `device` is the default one, and tensors are really made on the CPU."""
    state = types.SimpleNamespace(device="cpu")
    monkeypatch.setattr(paddle, "is_compiled_with_cuda", lambda: True)
    monkeypatch.setattr(paddle.device.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(paddle.device, "get_cudnn_version", lambda: 8900)
    monkeypatch.setattr(paddle, "get_device", lambda: state.device)
    monkeypatch.setattr(paddle, "set_device", lambda name: setattr(state, "device", {"gpu": "gpu:0"}.get(name, name)))
    return state


def test_a_borrowed_device_is_given_back_and_its_functions_keep_it(gpu):
    seen = []
    with pytest.raises(KeyError), tensors.on_device("auto"):
        function = Engine("eager").function(lambda x: seen.append(gpu.device) or x)
        raise KeyError(seen.append(gpu.device))
    seen.append(gpu.device)
    function(np.zeros(1))
    assert [*seen, gpu.device] == ["gpu:0", "cpu", "gpu:0", "cpu"]


def cant_load():
    raise RuntimeError("(PreconditionNotMet) Cannot load cudnn shared library.")


@pytest.mark.parametrize("version", [cant_load, lambda: None])
def test_a_gpu_without_cudnn_is_named(gpu, version, monkeypatch, capsys):
    monkeypatch.setattr(paddle.device, "get_cudnn_version", version)
    with pytest.raises(UsageError, match=r"can't load cuDNN\. Install cuDNN"):
        tensors.use_device("gpu")
    tensors.use_device("auto")
    assert gpu.device == "cpu" and "can't load cuDNN" in capsys.readouterr().err


def test_a_device_pointer_is_never_viewed(monkeypatch):
    tensor = paddle.ones([4])
    views = tensors.HostViews([tensor])
    views()
    paddle.zeros([4])._share_buffer_to(tensor)
    monkeypatch.setattr(paddle.Tensor, "place", types.SimpleNamespace(is_cpu_place=lambda: False))
    for _ in range(2):
        with pytest.raises(UsageError, match="moved to another device"):
            views()


def test_set_weights_leaves_a_cpu_model_where_it_is(monkeypatch):
    model, weights = Net(), Net().get_weights()
    addresses = [parameter.data_ptr() for parameter in model.parameters()]
    monkeypatch.setattr(paddle.Tensor, "set_value", lambda *_: pytest.fail("this copies to the default device"))
    model.set_weights(weights)
    assert [parameter.data_ptr() for parameter in model.parameters()] == addresses
    np.testing.assert_equal(dict(model.get_weights()), dict(weights))


def test_loading_leaves_the_generators_of_gpus_alone(monkeypatch):
    run, gpus = short_run(steps=10), [paddle.base.core.Generator() for _ in range(2)]
    for seed, generator in enumerate(gpus, 41):
        generator.manual_seed(seed)
    monkeypatch.setattr(paddle, "is_compiled_with_cuda", lambda: True)
    monkeypatch.setattr(paddle.base.core, "get_cuda_device_count", lambda: len(gpus), raising=False)
    monkeypatch.setattr(paddle.base.core, "default_cuda_generator", gpus.__getitem__, raising=False)
    parlkit.load(run.path, device="cpu")
    assert [generator.initial_seed() for generator in gpus] == [41, 42]
