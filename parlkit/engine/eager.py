"""Runs a function, and takes its gradient, in Paddle as it is."""

import copy
import math
import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import paddle

from parlkit.engine.copying import copy_function
from parlkit.engine.guards.observer import Observer
from parlkit.engine.norms import companions, thawed
from parlkit.engine.tensors import Array, as_input, borrowed_device, on_device
from parlkit.engine.trees import Form, Inputs, outputs_of
from parlkit.errors import require
from parlkit.tree import Tree


class Result(NamedTuple):
    build: Callable[[Sequence[object]], Tree]  # makes what the function returned of its outputs
    outputs: list[np.ndarray]
    gradient: Array  # of the first output, flat. None if there are no parameters


class Eager:
    """A function and the parameters to differentiate it by."""

    def __init__(self, fn: Callable[..., Tree], parameters: list[paddle.Tensor]) -> None:
        self.fn, self.parameters = fn, parameters
        self._device = borrowed_device.get()
        self._originals: list[weakref.ref[paddle.Tensor]] | None = None  # of a copy's parameters, until it is checked
        self._companions: list[paddle.Tensor] | None = None  # found at the first call

    def __deepcopy__(self, memo: dict[int, object]) -> "Eager":
        twin = memo[id(self)] = copy.copy(self)
        twin.parameters, twin.fn = copy.deepcopy(self.parameters, memo), copy_function(self.fn, memo)
        pairs = zip(self.parameters, twin.parameters, strict=True)
        twin._companions = None
        twin._originals = [*(self._originals or ()), *(weakref.ref(old) for old, new in pairs if old is not new)]
        return twin

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_originals": None, "_companions": None}

    def __call__(self, arrays: Inputs, form: Form | None, observer: Observer | None = None) -> Result:
        if self._device is None:
            return self._run(arrays, form, observer)
        with on_device(self._device):
            return self._run(arrays, form, observer)

    def _run(self, arrays: Inputs, form: Form | None, observer: Observer | None) -> Result:
        if self._companions is None:
            self._companions = companions(self.fn, self.parameters) if self.parameters else []
        trainable = [parameter for parameter in self.parameters if not parameter.stop_gradient]
        with thawed(self._companions):
            outputs, returned = self._forward(arrays, form, observer)
            values = [output.numpy() for output in outputs]
            gradient = self._gradient(outputs[0], trainable) if self.parameters else None
        return Result(returned.builder(), values, gradient)

    def _forward(
        self, arrays: Inputs, form: Form | None, observer: Observer | None
    ) -> tuple[list[paddle.Tensor], Form]:
        tensors = [None if x is None else paddle.to_tensor(as_input(x)) for x in arrays]
        arguments = form.put_together(tensors) if form else tensors
        with paddle.set_grad_enabled(bool(self.parameters)):
            outputs, returned = outputs_of(observer.call(self.fn, arguments) if observer else self.fn(*arguments))
        require(
            outputs and all(isinstance(output, paddle.Tensor) for output in outputs),
            "A function on the engine must return a tensor, or tuples and dicts of tensors, and no other values.",
        )
        return outputs, returned

    def _gradient(self, loss: paddle.Tensor, trainable: list[paddle.Tensor]) -> paddle.Tensor:
        require(math.prod(loss.shape) == 1, f"A loss must be one number, not shape {loss.shape}. Take its mean.")
        require(
            trainable and not loss.stop_gradient,
            "The loss depends on no trainable parameter. Check for detach, no_grad and stop_gradient.",
        )
        originals = [old for ref in self._originals or () if (old := ref()) is not None and not old.stop_gradient]
        wanted = trainable + originals
        known = set(map(id, wanted))
        unwanted = [tensor for tensor in self._companions or () if id(tensor) not in known]
        gradients = paddle.grad(loss, wanted + unwanted, allow_unused=True)[: len(wanted)]
        require(
            all(each is None for each in gradients[len(trainable) :]),
            "This is a deep copy, but its loss still uses the original's parameters, through a global or a stored "
            "lambda, so it can't learn. Make the loss a method that reaches the Model through self.",
        )
        self._originals = None
        found = dict(zip(map(id, trainable), gradients, strict=False))
        parts = [paddle.zeros_like(p) if found.get(id(p)) is None else found[id(p)] for p in self.parameters]
        return paddle.concat([part.reshape([-1]) for part in parts])
