"""Writes a policy that runs without parlkit: raw observation in, env action out."""

import copy
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from parlkit import storage, user_code
from parlkit.agents.agent import save_for_inference
from parlkit.agents.env_agent import EnvAgent
from parlkit.agents.model_agent import ModelAgent
from parlkit.agents.policy.entities import SetPreprocessor
from parlkit.engine.onnx.graph import protos
from parlkit.engine.onnx.portable import to_onnx
from parlkit.engine.onnx.runtime import open_session
from parlkit.engine.tensors import inference
from parlkit.engine.tracing.program import NotCompilable
from parlkit.engine.tracing.trace import Spec, any_batch_size
from parlkit.envs.spaces.actions import flattened
from parlkit.envs.spaces.observations import Leaf, arrays_of
from parlkit.errors import UsageError, require
from parlkit.training.saving.served import inputs_of, mask_leaf, outputs_of, served_function, signature_of

_BATCH_SIZES = (1, 7, 200)  # on which the written policy is compared with the agent
_TIES = 0.01  # the share of discrete actions that rounding may tip over
Policy = Callable[[dict[str, np.ndarray]], list[np.ndarray]]


def write_policy(agent: EnvAgent, out: Path, format: str = "onnx") -> tuple[list[Path], str]:
    """Write each policy, having first reloaded it and compared it with the agent. Returns the files and a summary."""
    require(isinstance(agent, EnvAgent), "A controller has no network to export. Give a run, or a policy file.")
    require(format in ("onnx", "paddle"), f"The formats are onnx and paddle, not {format!r}.")
    require(out.name, "--out must name a file.")
    require(not out.is_dir(), f"{out} is a folder. Give --out a name inside it, such as {out / 'policy'}.")
    for wrapper in agent.wrappers:
        user_code.value_of(wrapper)  # whoever serves the policy needs its wrappers, so they are asked for here too
    files, lines = dict[Path, Path](), []
    with tempfile.TemporaryDirectory() as scratch, inference(agent.alg.model):
        for index, (tag, policy) in enumerate(agent.policies().items()):
            draft, about = Path(scratch, f"policy{index}"), _about(agent, policy)
            if format == "onnx":
                inputs, own = _write_onnx(policy, draft, about), {out.with_stem(out.stem + tag): draft}
            else:
                inputs = inputs_of(policy)
                written = _write_paddle(policy, inputs, draft, about)
                own = {out.with_name(out.name + tag + path.suffix): path for path in written}
            files |= own
            shapes = [f"{name} {dtype}{['batch', *shape]}" for name, (shape, dtype) in inputs.items()]
            shapes = [text.replace("'", "").replace(", -1", ", rows") for text in shapes]
            sentences = [f"Wrote {' and '.join(map(str, own))}", f"Inputs: {', '.join(shapes)}"]
            outputs = outputs_of(policy)
            sentences.append(f"Output: {about['gives']}" + (f", as {', '.join(outputs)}" if outputs[1:] else ""))
            if "state" in inputs:
                sentences.append("Start each episode with a state of zeros")
            if "noise" in inputs:
                sentences.append("Give it new uniform noise from 0 to 1 at each call")
            if agent.wrappers:
                sentences.append(f"It holds no wrappers, and takes the observations that {about['wrappers']} gives")
            sentences.append(f"Reloaded, it agrees with the agent on {sum(_BATCH_SIZES)} observations.")
            lines.append(". ".join(sentences))
        for path, checked in files.items():
            with storage.replacing(path) as partial:
                shutil.copyfile(checked, partial)
    return list(files), "\n".join(lines)


def _about(agent: EnvAgent, policy: ModelAgent) -> dict[str, str]:
    """Whose values the file takes and gives."""
    whose = "the wrapped env's" if agent.wrappers else "the env's"
    if hasattr(policy, "name"):
        whose = f"{policy.name}'s"
    gives = f"{whose} action" if hasattr(policy, "name") or policy.spaces.action is agent.spaces.action else None
    if gives and policy.spaces.action_names:
        numbered = enumerate(policy.spaces.action_names, policy.spaces.action.start)  # type: ignore[attr-defined]
        gives += f" ({', '.join(f'{number} {name}' for number, name in numbered)})"
    about = {"takes": f"{whose} observation", "gives": gives or "a subgoal's index"}
    about |= {"seats": json.dumps(agent.spaces.seats.names, ensure_ascii=False)} if agent.spaces.seats else {}
    about |= {"wrappers": " ".join(agent.wrappers)} if agent.wrappers else {}
    return about | {name: json.dumps(parts, ensure_ascii=False) for name, parts in signature_of(policy).items()}


def _write_onnx(agent: ModelAgent, path: Path, about: dict[str, str]) -> dict[str, Spec]:
    """Returns its inputs. It leaves open as many of their sizes as the Model allows."""

    def attempt(any_size: bool = False, row_by_row: bool = False) -> dict[str, Spec]:
        model, inputs = protos().ModelProto(), inputs_of(agent, any_size)
        function = served_function(agent, list(inputs), any_size)
        model.ParseFromString(to_onnx(function, inputs, outputs_of(agent), row_by_row))
        for key, value in about.items():
            model.metadata_props.add(key=key, value=value)
        path.write_bytes(model.SerializeToString())
        session = open_session(path.read_bytes())
        _compare(agent, lambda feed: session.run(None, feed))
        return inputs

    for any_size in [True, False] if agent.policy.takes_any_size else [False]:
        with suppress(Exception):  # whatever failed with an open size, a fixed one either fixes it or names it
            return attempt(any_size)
    try:
        return attempt(row_by_row=True)
    except NotCompilable as reason:
        raise UsageError(f"This Model can't be written as ONNX: {reason}. Use --format paddle.") from None


class _Holder(paddle.nn.Layer):
    """The Layer that `paddle.jit.save` needs in order to find the weights."""

    def __init__(self, agent: ModelAgent, names: list[str]) -> None:
        super().__init__()
        self.model, self.policy = agent.alg.model, served_function(agent, names)

    def forward(self, inputs: list[paddle.Tensor]) -> Any:
        outputs = self.policy(*inputs)
        return outputs if len(outputs) > 1 else outputs[0]


def _write_paddle(agent: ModelAgent, inputs: dict[str, Spec], prefix: Path, about: dict[str, str]) -> list[Path]:
    from paddle import inference as runtime

    specs = [paddle.static.InputSpec([None, *shape], dtype.name, name) for name, (shape, dtype) in inputs.items()]
    try:
        with any_batch_size(agent.alg.model):
            save_for_inference(_Holder(agent, list(inputs)), [specs], prefix)
    except Exception as error:  # Paddle raises whatever kind the Model's code did, under a long account
        reason = [line.strip() for line in str(error).splitlines() if "Error" in line] or [type(error).__name__]
        raise UsageError(
            f"Paddle can't save this Model ({reason[-1]}). Write it so that to_static takes it."
        ) from error
    graph = ".json" if prefix.with_suffix(".json").exists() else ".pdmodel"  # the latter from Paddle 2.6
    files = [prefix.with_suffix(graph), prefix.with_suffix(".pdiparams")]
    config = runtime.Config(*map(str, files))
    config.disable_glog_info()
    config.disable_mkldnn()  # its passes print to the terminal
    predictor = runtime.create_predictor(config)

    def run(feed: dict[str, np.ndarray]) -> list[np.ndarray]:
        for name, array in feed.items():
            predictor.get_input_handle(name).copy_from_cpu(array)
        predictor.run()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]

    _compare(agent, run)
    files.append(prefix.with_suffix(".txt"))  # Paddle's own have no place for metadata
    files[-1].write_text("".join(f"{key}: {value}\n" for key, value in about.items()), encoding="utf-8")
    return files


def _compare(agent: ModelAgent, policy: Policy) -> None:
    rng, space, differing = np.random.default_rng(0), agent.spaces.actions.space, 0
    radius = (space.high.astype(float) - space.low) / 2 if isinstance(space, spaces.Box) else 1
    tolerance = 1e-4 * np.maximum(1, 1 if agent.spaces.discrete else radius)
    for size in _BATCH_SIZES:
        with agent.player.aside():
            expected, actual = _both_actions(agent, policy, size, rng)
        require(
            actual.shape == expected.shape, f"The exported policy gives shape {actual.shape}, not {expected.shape}."
        )
        close = np.abs(actual.astype(float) - expected) <= tolerance + 1e-6 * np.abs(expected)
        differing += (~close).reshape(size, -1).any(axis=1).sum()
    require(
        differing <= _TIES * sum(_BATCH_SIZES),
        f"The exported policy differs from the agent on {differing} of {sum(_BATCH_SIZES)} observations, so it was "
        "not written. Check that the Model's forward depends on its input and weights alone.",
    )


def _both_actions(agent: ModelAgent, policy: Policy, size: int, rng: np.random.Generator) -> tuple[Any, Any]:
    """The agent's and the file's. With a state, they are some steps into an episode, and past the length of a stack."""
    state = inputs_of(agent).get("state")
    feed = {"state": np.zeros((size, *state[0]), state[1])} if state else {}
    for _ in range(max(3, agent.spaces.options.frame_stack + 1) if state else 1):
        observations = _typical_observations(agent, size, rng)
        if agent.masked:
            mask = np.concatenate([_random_mask(size, count, rng) for count in agent.spaces.choices], 1)
            mask |= agent.spaces.picked.pickable(observations) if agent.spaces.picked else False
            if shown := mask_leaf(agent):
                shown.read(observations)[...] = mask.reshape(size, *shown.space.shape)
            else:
                feed["mask"] = mask
        feed |= {leaf.name: leaf.read(observations) for leaf in agent.spaces.observations.leaves}
        if agent.policy.sampler:
            feed["noise"] = copy.deepcopy(rng).random((size, agent.spaces.act_dim)).astype(np.float32)
        with agent._drawing_from(rng) if agent.policy.sampler else nullcontext():
            expected, outputs = agent.act(observations, False, feed.get("mask")), policy(feed)
        feed |= {"state": outputs.pop()} if state else {}
    if nested := agent.spaces.actions.nesting:
        return flattened(expected, nested), np.concatenate([each.reshape(size, -1) for each in outputs], axis=1)
    return expected, outputs[0]


def _random_mask(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    mask = rng.random((size, count)) < 0.5
    mask[np.arange(size), rng.integers(count, size=size)] = True
    return mask


def _typical_observations(agent: ModelAgent, size: int, rng: np.random.Generator) -> Any:
    """Random observations. Numbers are drawn around what the normaliser has seen, not from huge bounds."""
    if hasattr(agent, "shared"):  # one of a team
        return _typical_observations(agent.shared, size, rng)["obs"]
    tame = copy.deepcopy(agent.spaces.observation)
    for box in [part for _, part in arrays_of(tame) if part.dtype == np.float64]:
        box.low, box.high = box.low.clip(-1e30), box.high.clip(max=1e30)  # a wider range can't be sampled
    batched = batch_space(tame, size)
    batched.seed(int(rng.integers(2**31)))
    observations = batched.sample()
    for leaf, shift, scale in _scalings(agent):
        array, std = leaf.read(observations), 1 / np.where(scale == 0, 1, scale)  # 0 is for one that has never varied
        units = rng.normal(size=(array.size // len(std), len(std))) * std + shift
        array[...] = units.reshape(array.shape).clip(leaf.space.low, leaf.space.high)
    for each in agent.spaces.sets:
        if "mask" in each.roles:
            each.roles["mask"].read(observations)[...] = _random_mask(size, each.capacity, rng)
    return observations


def _scalings(agent: ModelAgent) -> Iterator[tuple[Leaf, np.ndarray, np.ndarray]]:
    """Each Box that is no image, with the shift and the scale of its numbers, or of a row of them."""
    for piece in agent.encoder.pieces:
        if isinstance(piece, SetPreprocessor):
            yield from ((leaf, each.shift, each.scale) for leaf, _, each in piece.tables)
        elif not piece.layout.image_axes:
            boxes = [leaf for leaf in piece.layout.leaves if isinstance(leaf.space, spaces.Box)]
            yield from ((leaf, piece.shift[leaf.columns], piece.scale[leaf.columns]) for leaf in boxes)
