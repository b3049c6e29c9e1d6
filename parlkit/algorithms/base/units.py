"""Finds out, by trying them, whether a subclass's losses may be given values in the network's units.

Copies of the algorithm compute their gradients on the same batches, with the same Q-values held in three different
units. A loss passes if its gradient has the direction of the loss that it overrides, or one direction in all units.
"""

import copy
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import paddle

from parlkit.algorithms.base import checkpoints
from parlkit.algorithms.base.popart import PopArt, Transitions
from parlkit.data import Rollout
from parlkit.engine import Engine, Function, Optimizer
from parlkit.engine.eager import Eager
from parlkit.engine.locking import MODEL_LOCK
from parlkit.engine.tensors import Assigner, HostViews, as_array, random_state_kept
from parlkit.engine.trees import inputs_of
from parlkit.tree import Tree

Learner: TypeAlias = Any  # a ValueLearner, whose module imports this one
_SCALES = (1.0, 2.0**16, 2.0**-16)  # far enough apart to show a tiny constant and a huge one
_TOLERANCE = 1e-4  # on the distance between two unit vectors
_WRITERS = (PopArt, Function, HostViews, Assigner)  # which must follow the tensors that they hold
_CHANGED_BY_A_LOSS = (paddle.nn.Layer, paddle.Tensor, np.ndarray, np.random.Generator, *_WRITERS)


def obstacle(algorithm: Learner, batch: Transitions) -> str | None:
    """Why its values can't be normalised, or None if they can. The algorithm and the generators stay as they are."""
    parent = next((cls for cls in type(algorithm).__mro__ if getattr(cls, "normalizable", None)), None)
    batches = [batch, _varied(batch)]
    try:
        with MODEL_LOCK:
            if not algorithm.popart._find_layers(batch):
                return "its values don't come from a linear layer of their own"
            own: list[list[list[np.ndarray]]] = [
                _directions(algorithm, type(algorithm), scale, batches) for scale in _SCALES
            ]
            theirs = [_directions(algorithm, parent, scale, batches) for scale in _SCALES] if parent else []
    except Exception as error:  # a true fault of the loss is raised by the update that follows
        return f"its loss could not be tried in other units ({type(error).__name__})"
    parts = range(len(own[0]))
    as_parent = [bool(theirs) and all(_agree(a[at], b[at]) for a, b in zip(own, theirs, strict=True)) for at in parts]
    for at, name in enumerate([*algorithm._loss_methods[: len(own[0]) - 1], "Q"]):
        inherits = as_parent[at] and as_parent[-1]  # the parent's loss is known to be safe only on the parent's values
        if not inherits and not all(_agree(own[0][at], other[at]) for other in own[1:]):
            return f"its {name} depends on the rewards' units"
    return None


def _varied(batch: Transitions) -> Transitions:
    """With rewards of both signs, some terminals and no constant column, which a first batch may well lack."""
    rng, size = np.random.default_rng(0), batch.reward.shape
    extras = {
        name: (rng.random(x.shape) * 2 * (rng.random(x.shape) < 0.7)).astype(x.dtype)
        for name, x in batch.extras.items()
    }
    batch = batch._replace(reward=rng.normal(size=size).astype(np.float32), extras=extras)
    if isinstance(batch, Rollout):  # a terminal would have to leave `last_obs`
        return batch
    return batch._replace(discount=batch.discount * (rng.random(size) < 0.7))


def _directions(algorithm: Learner, cls: type, scale: float, batches: list[Transitions]) -> list[list[np.ndarray]]:
    """What a copy of class `cls` computes in units of this scale: each loss's gradients, and last the values."""
    with random_state_kept():
        twin = _copy_of(algorithm)
        twin.__class__, popart = cls, twin.popart
        popart.enabled = popart.on_trial = False
        twin.anchor = None  # whose step would move the original's weights
        ratio = popart._move(popart.mean - popart.scale / 2, popart.scale * scale) if scale != 1 else 1.0
        twin._after_rescaling(ratio)
        assert popart._layers is not None
        rescaled = {
            id(tensor): ratio for name, tensor in twin.model.named_parameters() if name in popart._layers.scaled
        }
        recorder: _Recorder = _Recorder(rescaled)
        twin.engine = recorder
        twin._make_steps()
        for batch in batches:
            twin._take_steps(popart.normalize(batch))
        return [*recorder.gradients, [popart.in_env_units(popart._values(batches[0])).ravel()]]


def _copy_of(algorithm: Learner) -> Learner:
    """It shares all but networks, arrays and generators with the original, since a schedule may hold a whole run."""
    shared, owners = {}, [algorithm]
    for owner in owners:
        for _, part in checkpoints.held(owner):
            if hasattr(part, "compiled_parts") and part not in owners:  # an inner algorithm
                owners.append(part)
            elif not isinstance(part, _CHANGED_BY_A_LOSS):
                shared[id(part)] = part
    return copy.deepcopy(algorithm, shared)


class _Recorder:
    """Stands in for an engine. Its steps keep their gradients, and move no weight.

    Args:
        rescaled: The factor by which each parameter of the output layers has been multiplied, by its id.
    """

    def __init__(self, rescaled: dict[int, float]) -> None:
        self._rescaled, self.function = rescaled, Engine("eager").function
        self.gradients: list[list[np.ndarray]] = []  # for each step, in the order in which they were made

    def minimize(
        self, loss: Callable[..., Tree], parameters: Iterable[paddle.Tensor], _: Optimizer
    ) -> Callable[..., Tree]:
        eager, gradients = Eager(loss, list(parameters)), list[np.ndarray]()
        self.gradients.append(gradients)
        factors = np.concatenate([np.full(x.shape, self._rescaled.get(id(x), 1.0)).ravel() for x in eager.parameters])

        def step(*arguments: Tree) -> Tree:
            build, outputs, gradient = eager(*inputs_of(arguments))
            gradients.append(as_array(gradient) * factors)
            return build(outputs)

        return step


def _agree(these: list[np.ndarray], those: list[np.ndarray]) -> bool:
    units = [[vector / (np.linalg.norm(vector) or 1) for vector in vectors] for vectors in (these, those)]
    return all(np.linalg.norm(a - b) <= _TOLERANCE for a, b in zip(*units, strict=True))
