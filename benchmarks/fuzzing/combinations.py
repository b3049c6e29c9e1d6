"""Draws a combination of features from a seed, and checks that what is trained, resumed, repeated and served agrees."""

import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import parlkit
from fuzzing.tasks import ACTIONS, CONTINUOUS, DISCRETE, MASKABLE, MODELS, OBSERVATIONS, WRAPPERS, Crowd, Task
from parlkit import Spaces, Step, UsageError, datasets
from parlkit.datasets.arrays.native import Writer
from parlkit.engine.onnx.runtime import open_session
from parlkit.envs.spaces.observations import arrays_of
from parlkit.tree import batch_of_one, leaves, take

TRAINED, REFUSED = "trained", "refused"
_TEAMS, _OFFLINE = ("mappo", "qmix", "maddpg"), ("bc", "iql", "cql", "td3bc")
_ON_POLICY = ("ppo", "a2c", "mappo")
_ACTIONS_OF = {
    **dict.fromkeys(["dqn", "qrdqn", "hdqn", "qmix"], (*DISCRETE,)),
    **dict.fromkeys(["ddpg", "td3", "sac"], (*CONTINUOUS,)),
    **dict.fromkeys(_ON_POLICY, (*ACTIONS,)),
    **dict.fromkeys(["bc", "iql", "cql"], (*DISCRETE, "dials", "locked", "valves")),
    "td3bc": ("dials", "locked", "valves"),
    "maddpg": ("choice", "offset", "dials", "locked", "valves"),
}
_RECURRENT = ("dqn", "qrdqn", "ddpg", "td3", "sac", "ppo", "a2c", "mappo", "qmix")
_WILD = 0.1  # the share of combinations that are drawn with no regard to what the docs say is supported
_LENGTH = 90


@dataclass(frozen=True)
class Combination:
    seed: int
    algorithm: str
    task: dict
    settings: dict
    wrappers: tuple
    own_model: bool
    wild: bool  # whether it may be refused


def combination(seed: int) -> Combination:
    rng = np.random.default_rng([seed, 33])

    def pick(*options):
        return options[rng.integers(len(options))]

    def sometimes(share, supported=True):
        return bool(rng.random() < share) and (supported or wild)

    algorithm, wild = pick(*_ACTIONS_OF), bool(rng.random() < _WILD)
    online, team = algorithm not in _OFFLINE, algorithm in _TEAMS
    observation, action = pick(*OBSERVATIONS), pick(*(ACTIONS if wild else _ACTIONS_OF[algorithm]))
    mask = pick(None, "info", "obs", *["method"] * (not team)) if action in MASKABLE else None
    settings = {"normalize": pick("auto", "auto", "robust", "bounds", "none")}
    own_model = algorithm in MODELS and sometimes(0.3, algorithm not in _ON_POLICY or action in DISCRETE)
    if online:
        settings["num_envs"] = pick(1, 1, 3)
    if sometimes(
        0.3, algorithm in _RECURRENT and not own_model and (observation != "goals" or algorithm in _ON_POLICY)
    ):
        settings |= {"recurrent": pick("gru", "lstm"), "recurrent_size": 4, "sequence_length": 4}
        settings["last_action"] = sometimes(0.5)
    if sometimes(0.3, online and not team and algorithm != "hdqn" and "recurrent" not in settings):
        settings["frame_stack"] = pick(2, 3)
    if sometimes(0.3, online and not team and algorithm not in _ON_POLICY):
        settings["prioritized"] = True
    if sometimes(0.5, algorithm not in (*_ON_POLICY, "maddpg", "bc")):
        settings["n_step"] = pick(1, 2, 5)
    wrappers = tuple(name for name in WRAPPERS if sometimes(0.2, online and not team))
    if sometimes(0.5) and algorithm in ("dqn", "ddpg", "td3", "sac") and not own_model:
        settings["bins"] = pick(0, 21, 21)
    task = {"observation": observation, "action": action, "mask": mask}
    return Combination(seed, algorithm, task, settings, wrappers, own_model, wild)


def check(case: Combination) -> str:
    """Returns whether it was trained or refused. Any exception is a fault."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, code = Path(scratch), _code(case)
        env = partial(Crowd if case.algorithm in _TEAMS else Task, **case.task)
        train = partial(parlkit.train, case.algorithm, env, quiet=True, **code)
        settings = _small(case, folder) | case.settings
        try:
            run = train(logdir=folder / "whole", **settings)
        except UsageError as error:
            assert case.wild, f"a supported combination was refused: {error}"
            assert not (folder / "whole").exists(), f"it was refused only after the run had begun: {error}"
            return REFUSED
        assert run.agent.updates, "it took no update"

        train(logdir=folder / "parts", hooks=[_StopAt(20 + case.seed % 60)], **settings)
        _assert_same(run, train(logdir=folder / "parts", resume=True), "resumed")
        _assert_same(run, train(logdir=folder / "again", config=run.path / "config.json"), "repeated")

        agent = parlkit.load(run, **code)
        served = partial(_wrapped, env, code.get("wrappers", ()))
        source = parlkit.envs.EnvSource(env, options=agent.spaces.options, wrappers=code.get("wrappers", ()))
        score = parlkit.evaluate(agent, source, 2, seed=case.seed).mean
        assert abs(score - run.result["return_mean"]) < 1e-3, "the loaded policy scores otherwise than was reported"
        files = parlkit.export(run, folder / "policy.onnx", **code)
        if case.algorithm in _TEAMS:
            _check_team_export(agent, env(), files)
            return TRAINED
        if case.algorithm != "hdqn":  # its two files are compared as they are written
            _check_export(agent, served(), _Exported(files[0], agent.spaces))
        _check_collected(agent, parlkit.collect(run, folder / "out.hdf5", 15, env=env, quiet=True, **code))
    return TRAINED


def _code(case: Combination) -> dict:
    code = {"wrappers": [WRAPPERS[name] for name in case.wrappers]} if case.wrappers else {}
    if case.algorithm == "hdqn":
        code["subgoals"] = parlkit.envs.Subgoals(["even", "odd"], _reached)
    return code | ({"model": MODELS[case.algorithm]} if case.own_model else {})


def _reached(obs, subgoal):
    return sum(int(10 * np.sum(part)) for part in leaves(obs)) % 2 == subgoal  # whatever the order of its keys


def _small(case: Combination, folder: Path) -> dict:
    settings = {"seed": case.seed, "eval_every": 40, "eval_episodes": 1, "final_episodes": 2}
    settings |= {} if case.own_model else {"hidden": (8,)}
    settings |= {} if case.algorithm == "a2c" else {"batch_size": 8}
    if case.algorithm in _OFFLINE:
        return settings | {"updates": _LENGTH, "estimate_updates": 0, "data": _log(Task(**case.task), folder)}
    if case.algorithm in _ON_POLICY:
        return settings | {"steps": _LENGTH, "update_every": 24, "warmup": 1}
    return settings | {"steps": _LENGTH, "update_every": 3, "updates_per_round": 1, "warmup": 30, "mem_size": 50}


def _log(env: Task, folder: Path) -> Path:
    """Of random legal actions."""
    spaces = Spaces.of(env)
    writer, (obs, _), actions = Writer(folder / "log.hdf5", spaces, {}), env.reset(seed=0), spaces.actions
    env.action_space.seed(0)
    for _ in range(60):
        mask = env.where and actions.mask(env.mask())
        action = env.action_space.sample(env.mask()) if env.where else env.action_space.sample()
        next_obs, reward, terminated, truncated, _ = env.step(action)
        flat = actions.nesting.flat(batch_of_one(action))[0] if actions.nesting else action
        writer.add(
            Step.single(
                obs, flat, reward, next_obs, terminated, truncated, mask, env.where and actions.mask(env.mask())
            )
        )
        obs = env.reset()[0] if terminated or truncated else next_obs
    writer.close()
    return folder / "log.hdf5"


class _StopAt(parlkit.Hook):
    def __init__(self, step):
        self.step = step

    def on_step(self, run, step):
        if run.steps >= self.step:
            run.stop()

    def on_update(self, run, stats):
        if run.settings.unit == "updates":
            self.on_step(run, None)


def _assert_same(first, second, how):
    np.testing.assert_equal(second.agent.get_state(), first.agent.get_state(), f"the {how} run differs")
    assert second.result["return_mean"] == first.result["return_mean"], f"the {how} run scores otherwise"


def _wrapped(make, wrappers):
    env = make()
    for wrapper in wrappers:
        env = wrapper(env)
    return env


class _Exported:
    """An ONNX file, served as the docs say."""

    def __init__(self, path, spaces):
        self.session, self.spaces = open_session(path.read_bytes()), spaces
        self.inputs = {each.name: each.shape for each in self.session.get_inputs()}
        self.reset()

    def reset(self):
        self.state = {"state": np.zeros((1, self.inputs["state"][1]), np.float32)} if "state" in self.inputs else {}

    def assert_gives(self, action, obs, mask):
        feed = {
            leaf.name: leaf.read(batch_of_one(obs)).astype(leaf.space.dtype) for leaf in self.spaces.observations.leaves
        }
        if "mask" in self.inputs:
            feed["mask"] = self.spaces.actions.mask(mask)[None]
        outputs = self.session.run(None, feed | self.state)
        if self.state:
            self.state = {"state": outputs.pop()}
        for (path, _), output in zip(arrays_of(self.spaces.action), outputs, strict=True):
            expected = action
            for key in path:
                expected = expected[key]
            np.testing.assert_allclose(output[0], expected, rtol=1e-3, atol=1e-3, err_msg="the export differs")


def _check_export(agent, env, exported):
    task = env.unwrapped
    for seed in range(3):
        (obs, _), ended = env.reset(seed=seed), False
        agent.reset()
        exported.reset()
        while not ended:
            shown = task.where == "obs" and isinstance(obs, dict)
            action = agent.predict(obs, None if shown else task.mask())
            exported.assert_gives(action, obs, task.mask())
            obs, _, terminated, truncated, _ = env.step(action)
            ended = terminated or truncated


def _check_team_export(team, env, files):
    members = {policy.name: policy for policy in team.policies().values()}
    exported = {
        name: _Exported(file, policy.spaces) for (name, policy), file in zip(members.items(), files, strict=True)
    }
    obs, infos = env.reset(seed=0)
    team.reset()
    while env.agents:
        masks = {name: infos[name]["action_mask"] for name in env.agents if "action_mask" in infos[name]}
        actions = team.predict({name: obs[name] for name in env.agents}, masks)
        for name in env.agents:
            task = env.tasks[name]
            own = task.reading
            if task.where == "obs" and isinstance(own, dict) and list(own) == ["observation"]:
                own = own["observation"]
            exported[name].assert_gives(actions[name], own, task.mask())
        obs, *_, infos = env.step(actions)


def _check_collected(agent, path):
    data = datasets.load(path)
    joint, own = data.spaces.actions, agent.spaces.actions
    for row in range(len(data)):
        if row in data.bounds:
            agent.reset()
        mask = None if data.mask is None else data.mask[row]
        if mask is not None and type(joint) is not type(own):  # the data set numbers the combinations
            legal = mask.reshape(own.choices)
            mask = tuple(legal.any(axis=1 - axis) for axis in range(2))
        action = agent.predict(take(data.obs, row), mask)
        flat = own.nesting.flat(batch_of_one(action))[0] if own.nesting else action
        np.testing.assert_allclose(data.action[row], flat, rtol=1e-4, atol=1e-4, err_msg="collect acts otherwise")
