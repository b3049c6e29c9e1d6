"""Finds the last layers of any value network by trying it, so that its output can be scaled and shifted exactly."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
import paddle

from parlkit.engine.tensors import assign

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


def find_output_layers(model: paddle.nn.Layer, candidates: Parameters, values: Values) -> OutputLayers | None:
    """None if the output is not linear in any of the candidates, as after a tanh. The model is left as it was."""
    rng = np.random.default_rng(0)
    zeros = {name: tensor for name, tensor in candidates.items() if not tensor.numpy().any()}  # scaling shows nothing
    with _changed(zeros, lambda array: rng.normal(0, 0.1, array.shape)):
        base, chosen = values(), dict[str, paddle.Tensor]()
        tolerance, doubled = _TOLERANCE * np.abs(base).max(), base
        for group in _last_first(model, candidates, values):
            twice, thrice = (_scaled_by(factor, chosen | group, values) for factor in (2, 3))
            linear = np.abs(thrice - 2 * twice + base).max() <= tolerance
            if linear and np.abs(twice - doubled).max() > tolerance / 10:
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
