"""Runs one program on both engines, and judges whether they did the same.

Training is chaotic, so two runs that round differently drift apart. Here every update of the second run starts from
the weights that the eager run had, and what is compared is that one update: its outputs, its gradient, the model's
buffers, and a prediction. Errors then don't add up, and the tolerance can be near that of float32.
"""

import logging
import random
import re
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import paddle

from fuzzing.programs import Program
from fuzzing.vocabulary import WIDTH
from parlkit import engine
from parlkit.errors import RunError

COMPILED, FALLBACK, REJECTED, CRASH, DIFFERENCE = "compiled", "fallback", "rejected", "crash", "silent difference"
TOLERANCE = 1e-4  # of the largest number in an array
FLOOR = 1e-6  # for an array that is all rounding, such as the gradient of a bias before a batch norm
# Where that fails, eager runs again with inputs, weights and hidden values off by this share: 2 to 16 roundings.
JITTERS = [1e-7, 2e-7, 5e-7, 1e-6] * 3
MARGIN = 4  # a difference is put down to rounding if it is at most so many times what the jitter does to eager

Arrays = dict[str, np.ndarray]


class Verdict(NamedTuple):
    outcome: str
    detail: str = ""
    sensitive: bool = False  # whether it took the jitter to pass


class _Run(NamedTuple):
    weights: list[list[np.ndarray]]  # before each update
    results: list[Arrays]
    compiled: bool  # in every call
    error: str = ""  # that ended it


class _Recording(engine.Adam):
    gradient = None

    def apply(self, gradient: Any, *arguments: Any, **options: Any) -> None:
        self.gradient = np.array(gradient)
        super().apply(gradient, *arguments, **options)


class _Notices(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(record.getMessage())


def judge(program: Program, eager_has_run: Callable[[], None] = lambda: None) -> Verdict:
    """It takes over the process's random generators and parlkit's logger, so call it in a child."""
    warnings.simplefilter("ignore")
    notices = _Notices()
    logging.getLogger("parlkit").handlers = [notices]
    eager = _run(program, "eager")
    if not eager.results:
        return Verdict(REJECTED, eager.error)
    eager_has_run()
    other = _run(program, "auto", eager)
    if len(other.results) < len(eager.results):
        return Verdict(CRASH, f"at update {len(other.results)}: {other.error}")
    if len(other.results) > len(eager.results):
        return Verdict(DIFFERENCE, f"only eager failed, at update {len(eager.results)}: {eager.error}")

    gaps = _gaps(eager, other)
    excess = {key: gap for key, gap in gaps.items() if gap > TOLERANCE * _size(eager.results[key[0]][key[1]]) + FLOOR}
    sensitive = bool(excess)
    for seed, jitter in enumerate(JITTERS):
        if excess:
            spread = _gaps(eager, _run(program, "eager", eager, jitter, seed, 1 + max(excess)[0]))
            excess = {key: gap for key, gap in excess.items() if gap > MARGIN * spread.get(key, 0)}
    if excess:
        update, name = key = min(excess)
        size = _size(eager.results[update][name])
        return Verdict(DIFFERENCE, f"at update {update}, {name} is off by {excess[key]:.2g} in {size:.2g}")
    return Verdict(COMPILED if other.compiled else FALLBACK, " ".join(notices.lines), sensitive)


def _size(array: np.ndarray) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def _gaps(eager: _Run, other: _Run) -> dict[tuple[int, str], float]:
    """The largest difference in each array of each update."""
    pairs = enumerate(zip(eager.results, other.results, strict=False))
    return {(update, name): _gap(want[name], got.get(name)) for update, (want, got) in pairs for name in want}


def _gap(want: np.ndarray, got: np.ndarray | None) -> float:
    if got is None or got.shape != want.shape or (np.isfinite(want) != np.isfinite(got)).any():
        return np.inf
    return _size(want.astype(float) - got)


def _load(program: Program, wobble: Callable[[paddle.Tensor], paddle.Tensor] | None) -> types.ModuleType:
    """`wobble` is applied to the hidden tensor after each step."""
    source = re.sub(r"(?m)^ +h = .*$", r"\g<0>; h = wobble(h)", program.source) if wobble else program.source
    for seed in paddle.seed, np.random.seed, random.seed:
        seed(program.seed)
    module = sys.modules["fuzzed"] = types.ModuleType("fuzzed")
    module.wobble = wobble
    exec(compile(source, f"program_{program.seed}.py", "exec"), vars(module))
    return module


def _batch(rng: np.random.Generator, size: int) -> list[np.ndarray]:
    obs, y = rng.normal(size=(2, size, WIDTH)).astype(np.float32)
    obs[0] = 0  # with a bias of 0, this row sits on the kinks
    obs[1] = obs[1].round()
    return [obs, rng.integers(4, size=size), y]


def _run(
    program: Program,
    mode: str,
    follow: _Run | None = None,
    jitter: float = 0,
    seed: int = 0,
    updates: int | None = None,
) -> _Run:
    weights: list[list[np.ndarray]] = []
    results: list[Arrays] = []
    data, noise, compiled = np.random.default_rng(program.seed), np.random.default_rng(seed), True

    def jittered(x: np.ndarray) -> np.ndarray:
        return (x * (1 + jitter * noise.normal(size=x.shape))).astype(x.dtype) if jitter and x.dtype.kind == "f" else x

    def wobble(h: paddle.Tensor) -> paddle.Tensor:
        return h * paddle.to_tensor(jittered(np.ones(h.shape, np.float32)))

    try:
        module = _load(program, wobble if jitter else None)
        model, optimizer = module.learner.model, _Recording(0.003)
        parameters = [(name, p) for name, p in model.named_parameters() if not p.stop_gradient]
        step = engine.Engine(mode).minimize(module.learner.loss, [p for _, p in parameters], optimizer)
        predict = engine.Engine(mode).function(model)
        cuts = np.cumsum([np.prod(p.shape) for _, p in parameters])[:-1]
        for update, size in enumerate(program.batch_sizes[:updates]):
            if follow and update < len(follow.weights):
                for (_, parameter), weight in zip(parameters, follow.weights[update], strict=True):
                    parameter.set_value(jittered(weight))
            weights.append([parameter.numpy() for _, parameter in parameters])
            module.between(update)
            batch, result = list(map(jittered, _batch(data, size))), {}
            if update % 4 == 1 and program.seed % 3 == 0:
                result["the prediction"] = predict(*batch[:2])
                compiled &= bool(predict.compiled)
            try:
                result["the loss"], result["the output"] = step(*batch)
            except RunError:  # the gradient is not finite, and no step was taken
                result["the refusal of the gradient"] = np.ones(())
            else:
                parts = zip(parameters, np.split(optimizer.gradient, cuts), strict=True)
                result |= {f"the gradient of {name}": part for (name, _), part in parts}
            compiled &= bool(step.compiled)
            kept = [*model.named_buffers(), *((name, p) for name, p in model.named_parameters() if p.stop_gradient)]
            results.append(result | {name: tensor.numpy() for name, tensor in kept if "dropout_state" not in name})
    except Exception as error:
        return _Run(weights, results, compiled, f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")
    return _Run(weights, results, compiled)
