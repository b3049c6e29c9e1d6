"""The last layers of a value network, by which its output is scaled and shifted exactly: declared, or searched for."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
import paddle

from parlkit.engine.tensors import assign
from parlkit.models import Model

_TOLERANCE = 1e-3  # as a fraction of the largest output

Parameters = Mapping[str, paddle.Tensor]
Values = Callable[[], np.ndarray]  # the network's (B, K) outputs on a fixed batch


class OutputLayers(NamedTuple):
    """Parameters, by name, on which a network's output depends linearly."""

    scaled: list[str]  # multiplying these by c > 0 multiplies the output by c
    biases: dict[str, float]  # adding these amounts to them adds 1 to the output; empty if nothing does

    def transform(self, model: paddle.nn.Layer, factor: float, shift: float) -> None:
        """Have the model give `factor * output + shift`."""
        parameters = dict(model.named_parameters())
        for name in self.scaled:
            assign(parameters[name], parameters[name].numpy().astype(float) * factor + self.biases.get(name, 0) * shift)


def find_output_layers(model: Model, candidates: Parameters, values: Values) -> OutputLayers | None:
    """None if the output is not linear in any of the candidates, as after a tanh. The model is left as it was."""
    rng = np.random.default_rng(0)
    zeros = {name: tensor for name, tensor in candidates.items() if not tensor.numpy().any()}  # scaling shows nothing
    with _changed(zeros, lambda array: rng.normal(0, 0.1, array.shape)):
        return _declared(model, candidates, values) or _searched(model, candidates, values)


def _declared(model: Model, candidates: Parameters, values: Values) -> OutputLayers | None:
    """Those that the model names, if they work. A subclass may have inherited the names and changed the output."""
    layers = model.value_layers()
    named = {id(tensor) for layer in layers for tensor in layer.parameters()}
    shifting = {id(layer.bias) for layer, shifts in layers.items() if shifts}
    scaled = {name: tensor for name, tensor in candidates.items() if id(tensor) in named}
    biases = {name: tensor for name, tensor in scaled.items() if id(tensor) in shifting}
    if not biases:
        return None
    base = values()
    step = max(1.0, float(np.abs(base).max()))
    with _changed(biases, lambda array: array + step):
        shifts = np.abs(values() - base - step).max() <= _TOLERANCE * step
    doubles = np.abs(_scaled_by(2, scaled, values) - 2 * base).max() <= _TOLERANCE / 10 * np.abs(base).max()
    return OutputLayers(list(scaled), dict.fromkeys(biases, 1.0)) if shifts and doubles else None


def _searched(model: Model, candidates: Parameters, values: Values) -> OutputLayers | None:
    base, chosen = values(), dict[str, paddle.Tensor]()
    tolerance, doubled = _TOLERANCE * np.abs(base).max(), base
    for group in _last_first(model, candidates, values):
        twice, thrice = (_scaled_by(factor, chosen | group, values) for factor in (2, 3))
        effect, curvature = np.abs(twice - doubled).max(), np.abs(thrice - 2 * twice + base).max()
        # A hidden layer under a chosen one has a curvature as large as its effect, however small both are.
        if effect > tolerance / 10 and curvature <= min(tolerance, effect / 4):
            chosen, doubled = chosen | group, twice
            if np.abs(doubled - 2 * base).max() <= tolerance / 10:
                return OutputLayers(list(chosen), _biases(chosen, values))
    return None


def _last_first(model: paddle.nn.Layer, candidates: Parameters, values: Values) -> Iterator[dict[str, paddle.Tensor]]:
    """The parameters of each layer, against the order in which they run: together, and then one at a time."""
    layers = dict(model.named_sublayers(include_self=True))
    finished: list[str] = []
    with ExitStack() as hooks:
        for path, layer in layers.items():
            hooks.callback(layer.register_forward_post_hook(lambda *_, path=path: finished.append(path)).remove)
        values()
    for path in dict.fromkeys([*finished[::-1], *list(layers)[::-1]]):
        group = {name: tensor for name, tensor in candidates.items() if name.rpartition(".")[0] == path}
        if len(group) > 1:
            yield group
        yield from ({name: group[name]} for name in reversed(group))


def _biases(chosen: Parameters, values: Values) -> dict[str, float]:
    base, effects = values(), {}
    step = max(1.0, float(np.abs(base).max()))
    for name, tensor in chosen.items():
        if tensor.ndim <= 1 or tensor.shape[0] == 1:
            with _changed({name: tensor}, lambda array: array + step):
                effect = (values() - base) / step
            if np.ptp(effect, axis=0).max() < _TOLERANCE < np.abs(effect).max():  # the same on every input
                effects[name] = effect.mean(axis=0)
    if not effects:
        return {}
    matrix = np.stack(list(effects.values()), axis=1)
    amounts = np.linalg.lstsq(matrix, np.ones(len(matrix)), rcond=_TOLERANCE)[0]
    if np.abs(matrix @ amounts - 1).max() > _TOLERANCE:
        return {}
    # Rounded, so that a resumed run finds the very same numbers from other weights.
    return {name: float(f"{amount:.3g}") for name, amount in zip(effects, amounts, strict=True)}


def _scaled_by(factor: float, parameters: Parameters, values: Values) -> np.ndarray:
    with _changed(parameters, lambda array: factor * array):
        return values()


@contextmanager
def _changed(parameters: Parameters, change: Callable[[np.ndarray], np.ndarray]) -> Iterator[None]:
    with ExitStack() as undo:
        for tensor in parameters.values():
            undo.callback(assign, tensor, before := tensor.numpy())
            assign(tensor, np.asarray(change(before)))
        yield
