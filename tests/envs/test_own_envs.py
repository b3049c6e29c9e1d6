"""Envs as users bring them: of several parts, in their own units, wrapped, endless, or existing only once."""

import sys
import threading
import types
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Text, Tuple
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import FrameStackObservation, TimeLimit
from gymnasium.wrappers.vector import DictInfoToList
from paddle import nn

import parlkit
from parlkit import UsageError, datasets
from parlkit.agents.policy.heads import QPolicy
from parlkit.envs import EnvSource, SumReward
from parlkit.training.logs.metrics import read_metrics

from support.envs import Counter, OneState, Quiz, Reach
from support.runs import COMPILES, ROOT, StopAt, assert_same_weights, flags, needs_compiler, run_cli, short_run

HERE = __file__
brief = partial(short_run, steps=60, engine="eager", eval_every=0)


def served(agent, name="policy.onnx"):
    session = onnxruntime.InferenceSession(parlkit.export(agent, name)[0])
    return lambda feed: dict(zip([each.name for each in session.get_outputs()], session.run(None, feed), strict=True))


class Steps(parlkit.Hook):
    def on_start(self, run):
        self.steps = []

    def on_step(self, run, step):
        self.steps.append(step)


# Observations of several parts


class Camera(gymnasium.Env):
    """A patch lies somewhere in the left or the right half. Name that half, or the other one if the switch is on."""

    sensors = Dict(camera=Box(0, 255, (24, 24, 3), np.uint8), panel=Dict(switch=Discrete(2), volts=Box(0, 400, (1,))))
    observation_space, action_space = Dict(sensors=sensors), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        side, switch, row, column = self.np_random.integers([2, 2, 20, 8])
        image = self.np_random.integers(60, size=(24, 24, 3), dtype=np.uint8)
        image[row : row + 4, 12 * side + column :][:, :4] = 255
        panel = {"switch": switch, "volts": np.float32([self.np_random.uniform(0, 400)])}
        self.obs, self.answer = {"sensors": {"camera": image, "panel": panel}}, side ^ switch
        return self.obs, {}

    def step(self, action):
        return self.obs, float(action == self.answer), True, False, {}


@needs_compiler
def test_a_task_that_needs_an_image_and_a_nested_switch_is_learned_exported_and_resumed(capsys):
    train = partial(parlkit.train, "dqn", Camera, steps=8_000, quiet=True)
    run = train(logdir="run", checkpoint_every=7_900)
    assert "obs.sensors.camera as an image of 3 x 24 x 24" in capsys.readouterr().err
    assert run.result["return_mean"] >= 0.95 and run.result["engine"] == "compiled"
    assert run.agent.memory.nbytes < 1.1 * run.agent.memory.capacity * 24 * 24 * 3

    policy, env, right = served(parlkit.load("run")), Camera(), 0
    for seed in range(100):
        parts = env.reset(seed=seed)[0]["sensors"]
        feed = {
            "camera": parts["camera"],
            "panel.switch": parts["panel"]["switch"],
            "panel.volts": parts["panel"]["volts"],
        }
        right += policy({f"obs.sensors.{key}": np.array([x]) for key, x in feed.items()})["action"][0] == env.answer
    assert right >= 95
    max(Path("run/checkpoints").iterdir()).unlink()
    assert_same_weights(train(logdir="run", resume=True).agent, run.agent)


class ByName(parlkit.Model):
    def __init__(self, obs_dim, act_dim, obs_parts, spaces):
        super().__init__()
        self.parts, self.spaces, self.head = obs_parts, spaces, nn.Linear(obs_parts["sensors.panel.switch"][0], act_dim)

    def forward(self, obs):
        return self.head(self.parts.split(obs)["sensors.panel.switch"])


class Flat(parlkit.Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.obs_dim, self.head = obs_dim, nn.Linear(int(np.prod(obs_dim)), act_dim)

    def forward(self, obs):
        return self.head(obs.flatten(1))


def test_a_model_asks_for_the_parts_by_name_and_one_that_does_not_gets_them_flat():
    agent = brief(Camera, model=ByName, frame_stack=2, normalize="none").agent
    model, env = agent.alg.model, Camera()
    assert model.parts == {"sensors.panel.volts": (2,), "sensors.panel.switch": (4,), "sensors.camera": (6, 24, 24)}
    assert model.spaces.observation == Camera.observation_space
    frames = [env.reset(seed=seed)[0] for seed in (0, 1)]
    stack = np.concatenate([agent.spaces.observations.pack(parlkit.data.batch_of_one(x)) for x in frames], axis=1)
    parts = model.parts.split(agent.encoder(stack))
    images = np.concatenate([frame["sensors"]["camera"].transpose(2, 0, 1) for frame in frames])
    np.testing.assert_array_equal(parts["sensors.camera"][0], images)
    assert parts["sensors.panel.volts"][0].tolist() == [frame["sensors"]["panel"]["volts"].item() for frame in frames]
    assert not brief(Camera, model=Flat, logdir="run").agent.spaces.has_images


def test_a_saved_flat_run_resumes_and_is_started_from_in_its_own_layout(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(parlkit.recipes.Recipe, "_as_its_weights_need", lambda self, asked: asked._replace(layout="flat"))
        brief(Camera, logdir="run")
    for start in ({"logdir": "run", "resume": True}, {"init_from": "run"}):
        assert not brief(Camera, steps=64, **start).agent.spaces.has_images


@pytest.mark.parametrize("algorithm", ["hdqn", "bc-discrete"])
def test_other_algorithms_read_images_by_parts_too(algorithm):
    own = {"steps": 60, "subgoals": parlkit.envs.Subgoals(["a", "b"], lambda obs, goal: False)}
    run = short_run(Camera, algorithm, engine="eager", **own if algorithm == "hdqn" else {"updates": 3})
    assert any(weight.ndim == 4 for weight in run.agent.get_weights().values())


class Watched(Reach):
    observation_space = Dict({**Reach.observation_space.spaces, "camera": Box(0, 255, (5, 5, 1), np.uint8)})

    def observe(self):
        return super().observe() | {"camera": np.full((5, 5, 1), 7, np.uint8)}


def test_hindsight_swaps_the_goals_in_every_stacked_frame_and_leaves_the_images():
    agent = brief(Watched, "ddpg", frame_stack=2, normalize="none", her_ratio=1000, goal_offset=False, n_step=1).agent
    batch = agent.memory.sample(200, 0.9, np.random.default_rng(0))
    parts = agent.spaces.obs_parts.split(agent.encoder(batch.next_obs))
    achieved, desired = (parts[key].reshape(200, 2, -1) for key in ("achieved_goal", "desired_goal"))
    np.testing.assert_array_equal(batch.reward, Reach().compute_reward(achieved[:, 1], desired[:, 1], {}))
    assert (desired[:, 0] == desired[:, 1]).all() and (parts["camera"] == 7).all() and (batch.reward == 0).sum() > 20


def showing(space, value=None):
    return partial(Quiz, space, [np.zeros(space.shape, space.dtype) if value is None else value] * 2)


@pytest.mark.parametrize(
    ("env", "numbers", "own_model_gets"),
    [
        (showing(Box(-np.inf, np.inf, (30, 20))), 600, (1, 30, 20)),
        (lambda: FrameStackObservation(showing(Box(0, 1, (20,)))(), 16), 320, (1, 16, 20)),
    ],
)
def test_a_window_of_numbers_is_no_image_to_our_networks(env, numbers, own_model_gets, capsys):
    run = brief(env)
    assert f"Reading obs as {numbers} numbers" in capsys.readouterr().err
    assert parlkit.load(run).get_weights()["torso.0.weight"].shape[0] == numbers
    assert brief(env, model=Flat).agent.alg.model.obs_dim == own_model_gets


class Mission(Quiz):
    def __init__(self):
        space = Dict(mission=Text(9), view=Dict(cell=Discrete(2), note=Text(3)))
        super().__init__(space, [{"mission": "go", "view": {"cell": cell, "note": "hm"}} for cell in range(2)])


@pytest.mark.parametrize("num_envs", [1, 2])
def test_text_is_dropped_by_a_flag_and_the_agent_still_takes_whole_observations(num_envs, capsys):
    words = ["train", "dqn", "--env", f"{HERE}:Mission", *flags(lr=0.02, num_envs=num_envs), "--logdir", "run"]
    assert "Leave it out with --drop_keys mission" in run_cli(capsys, *words)[2]
    assert "the observation has mission, view" in run_cli(capsys, *words, "--drop_keys", "task")[2]
    assert run_cli(capsys, *words, "--drop_keys", "mission", "view.note")[0] == 0
    agent = parlkit.load("run")
    assert [agent.predict(obs) for obs in Mission().questions] == [0, 1] and parlkit.evaluate(
        agent, Mission()
    ).mean == 1


@pytest.mark.parametrize(
    ("space", "value", "fault"),
    [
        (Box(0, 255, (12, 12, 3), np.uint8), np.resize([0.1, 0.9], (12, 12, 3)), "fractions from 0.1 to 0.9.*uint8"),
        (Box(0, 255, (12, 12, 3), np.uint8), np.full((12, 12, 3), 300), "values from 300 to 300.*can't hold them"),
        (Dict(cell=Discrete(3)), {"cell": 1.5}, "obs.cell has fractions.*Return whole numbers"),
    ],
)
def test_observations_that_their_space_would_destroy_are_refused_before_any_work(space, value, fault):
    with pytest.raises(UsageError, match=fault):
        brief(showing(space, value))
    assert not Path("runs").exists()


def test_observations_out_of_bounds_get_one_warning(capsys):
    brief(showing(Dict(level=Box(0, 1, (2,))), {"level": np.float32([0, 40])}))
    assert capsys.readouterr().err.count("obs.level has values from 0 to 40, but is declared as Box(0.0, 1.0") == 1


# Stacked frames and clipped rewards


class Cue(gymnasium.Env):
    """The cue shows at the start only, and is asked for two steps later."""

    observation_space, action_space = Box(-1, 1, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.cue - 1]), {}

    def step(self, action):
        self.time += 1
        return (
            np.float32([0]),
            50.0 * (self.time == 3 and action == self.cue),
            self.time == 3,
            False,
            {"time": self.time},
        )


def test_stacked_frames_solve_a_task_with_memory_and_the_agent_and_its_export_take_single_ones():
    run = short_run(Cue, steps=900, lr=0.01, frame_stack=3, clip_rewards=True, final_episodes=20, eval_every=250)
    assert run.result["return_mean"] == 50 and run.agent.memory.get(np.arange(200), 1).reward.max() == 1
    agent = parlkit.load(run)
    for cue in (-1, 1, -1):
        agent.reset()
        assert [agent.predict([x]) for x in (cue, 0, 0)][-1] == (cue > 0)
    if COMPILES:
        policy, state = served(agent), np.zeros((2, 3), np.float32)
        for obs in ([[-1], [1]], [[0], [0]], [[0], [0]]):
            action, state = policy({"obs": np.float32(obs), "state": state}).values()
        assert action.tolist() == [0, 1]
    assert parlkit.export(agent, "policy", "paddle")


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_a_stack_never_spans_two_episodes_and_is_what_the_agent_acted_on(mode, monkeypatch):
    env = Counter if mode is None else lambda: SyncVectorEnv([Counter, partial(Counter, 4)], autoreset_mode=mode)
    acted_on, choose = set(), QPolicy._choose
    noting = lambda self, packed, *rest: acted_on.update(map(tuple, packed.tolist())) or choose(self, packed, *rest)  # noqa: E731
    monkeypatch.setattr(QPolicy, "_choose", noting)
    batch = brief(env, frame_stack=3, n_step=1).agent.memory.get(np.arange(60), 1)
    assert set(map(tuple, batch.obs.tolist())) <= acted_on
    for stacks in (batch.obs, batch.next_obs):
        episodes, times = stacks.reshape(60, 3, 2).T
        assert (episodes == episodes[-1]).all() and (times == np.maximum(0, times[-1] + [[-2], [-1], [0]])).all()


def test_a_stacked_run_resumes_exactly_in_mid_episode():
    train = partial(short_run, None, "sac", steps=70, frame_stack=3, engine="eager", eval_max_steps=4, eval_every=9)
    train(logdir="run", hooks=[StopAt(61)])
    assert_same_weights(train(logdir="run", resume=True, eval_every=0).agent, train().agent)


def test_an_old_runs_unused_frame_stack_stays_unused_in_a_repeat_and_a_resume(capsys):
    old = ROOT / "tests/formats/v1/masks"
    settings = parlkit.cli.parse_settings(parlkit.recipes.DQNSettings, ["--config", str(old / "config.json")])
    assert (settings.frame_stack, settings.clip_rewards) == (1, False)
    again = {"logdir": old, "resume": True, "frame_stack": 4}
    assert parlkit.recipes.resolve(parlkit.recipes.DQNSettings, again).frame_stack == 1
    assert "--frame_stack has no effect on this run" in capsys.readouterr().err


# Actions


class Orders(Quiz):
    """Pays the less, the further the action is from the answer."""

    def __init__(self, space, answer):
        super().__init__(Box(0, 1, (1,)), [np.float32([1])], space, [answer])

    def step(self, action):
        assert self.action_space.contains(action), action
        flat = [gymnasium.spaces.flatten(self.action_space, each) for each in (action, self.answers[0])]
        return self.questions[0], -float(np.abs(np.subtract(*flat, dtype=float)).sum()), True, False, {}


WHOLE = Box(-2, 3, (2,), np.int32)
ACTIONS = {
    "whole numbers, as choices": ("dqn", WHOLE, np.int32([3, -1])),
    "whole numbers, rounded": ("sac", WHOLE, np.int32([3, -1])),
    "a tuple of choices": ("dqn", Tuple([Discrete(3, start=1), MultiBinary(2)]), (3, np.int8([0, 1]))),
    "a dict of amounts": (
        "sac",
        Dict(dose=Box(0, 2, (1,)), count=Box(0, 4, (), int)),
        {"dose": np.float32([0.5]), "count": np.array(1)},
    ),
}


@pytest.mark.parametrize("name", ACTIONS)
def test_actions_in_any_unmixed_space_are_learned_collected_and_exported(name):
    algorithm, space, answer = ACTIONS[name]
    env, flat = partial(Orders, space, answer), partial(gymnasium.spaces.flatten, space)
    settings = {"steps": 1000, "warmup": 300, "mem_size": 1000, "hidden": (16, 16), "lr": 0.01, "update_every": 1}
    run = short_run(env, algorithm, num_envs=2, eval_every=0, **settings)
    agent = parlkit.load(run)
    action = agent.predict([1])
    assert space.contains(action) and flat(action) == pytest.approx(flat(answer), abs=0.1)
    in_pairs = parlkit.evaluate(agent, SyncVectorEnv([env] * 2), 2).mean  # a batch of two rounds otherwise in float32
    assert in_pairs == pytest.approx(run.result["return_mean"], abs=1e-6)
    data = datasets.load(parlkit.collect(agent, "log.hdf5", 5, env=env, epsilon=0.5, quiet=True))
    assert data.spaces.action == space and len(data) == 5
    if COMPILES:
        outputs = served(agent)({"obs": np.float32([[1]])})
        parts = action if isinstance(action, dict) else dict(enumerate(action)) if isinstance(action, tuple) else None
        expected = {f"action.{key}": part for key, part in parts.items()} if parts else {"action": action}
        assert outputs.keys() == expected.keys()
        for key, part in expected.items():
            np.testing.assert_allclose(outputs[key][0], part, atol=1e-4)


def test_actions_that_an_algorithm_cannot_serve_are_refused_with_what_can():
    for algorithm, space, fault in [
        ("dqn", Box(0, 10**6, (1,), int), "sac, td3, ddpg or ppo, which take any range"),
        ("sac", Tuple([Discrete(2), Discrete(2)]), "Use dqn, qrdqn or ppo"),
        ("dqn", Dict(kind=Discrete(2), dose=Box(0, 1)), "mix discrete and continuous parts"),
    ]:
        with pytest.raises(UsageError, match=fault):
            brief(partial(Orders, space, None), algorithm)
    brief(partial(Orders, Discrete(3), 0), logdir="three")
    with pytest.raises(UsageError, match=r"acts in Discrete\(3\), and this env in Discrete\(5\)"):
        brief(partial(Orders, Discrete(5), 0), init_from="three")


# From the command line


class Doubles(gymnasium.Wrapper):
    """Takes two steps for one, and pays something else."""

    def step(self, action):
        self.env.step(action)
        obs, _, *rest = self.env.step(action)
        return obs, -9.0, *rest


class Marks(parlkit.Hook):
    def on_step(self, run, step):
        run.log("mine/time", step.info[0]["time"])


class Timed(Counter):
    def step(self, action):
        return *super().step(action)[:4], {
            "time": self.time,
            "plant": {"length": self.length},
            "lock": threading.Lock(),
        }


def test_factories_wrappers_hooks_infos_and_an_evaluation_env_by_flags(capsys):
    code = ["--env", f"{HERE}:Timed", "--wrappers", f"{HERE}:Doubles"]
    words = [*code, "--hooks", f"{HERE}:Marks", "--log_info", "time", "plant.length", "typo", "--logdir", "run"]
    words += ["--env_kwargs", "length=4", "--eval_env", f"{HERE}:Timed", "--eval_env_kwargs", "length=6"]
    status, out, err = run_cli(capsys, "train", "dqn", *words, *flags(steps=100, engine="eager", n_step=1))
    assert status == 0 and "Final return 6 " in out and "--log_info has no effect for typo" in err
    row = read_metrics(Path("run/metrics.csv"))[-1]
    curves = ["train/return", "eval/return", "mine/time", "train/info/time", "eval/info/time", "eval/info/plant.length"]
    assert [row[name] for name in curves] == [4, 6, 4, 3, 4, 6]
    assert (
        parlkit.storage.load(max(Path("run/checkpoints").iterdir()))["agent"]["memory"]["arrays"]["rewards"].max() == -9
    )
    assert "name it with --wrappers" in run_cli(capsys, "eval", "run", *code[:2])[2]
    assert "return 6 " in run_cli(capsys, "eval", "run", *code)[1]
    assert run_cli(capsys, "collect", "run", *code, "--out", "log.hdf5", "--transitions", 5)[0] == 0
    assert datasets.load("log.hdf5").reward.tolist() == [2] * 5
    err = run_cli(capsys, "train", "dqn", *code, "--eval_env", code[1], "--resume", "--logdir", "run")[2]
    assert "goes on without them. Give --hooks again" in err


def test_info_comes_from_envs_in_other_processes_without_what_cannot_be_sent():
    with EnvSource("support.envs:Noting").open(2, seed=0, subprocesses=True) as envs:
        envs.reset()
        envs.send(np.zeros(2, int))
        assert envs.receive()[0].info == [{"time": 1}] * 2


def test_a_module_that_registers_by_a_call_is_asked_to(monkeypatch):
    module = types.SimpleNamespace(register_envs=lambda: gymnasium.register("Late/Counter-v1", Counter))
    monkeypatch.setitem(sys.modules, "late", module)
    assert EnvSource("late:Late/Counter-v1").spec.entry_point is Counter


class Objectives(Counter):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, np.array([1.0, 0.5]), *rest


@pytest.mark.parametrize("num_envs", [1, 2])
def test_a_vector_reward_is_named_with_the_wrapper_that_sums_it(num_envs):
    with pytest.raises(UsageError, match=r"reward is 2 numbers.*--wrappers parlkit.envs:SumReward"):
        brief(Objectives, num_envs=num_envs)
    for wrapper in (SumReward, "parlkit.envs:SumReward"):
        assert brief(Objectives, num_envs=num_envs, wrappers=[wrapper]).result["return_mean"] == 4.5


def test_infos_as_a_list_work_in_same_step_mode():
    hook = Steps()
    brief(lambda: DictInfoToList(SyncVectorEnv([Cue] * 2, autoreset_mode=AutoresetMode.SAME_STEP)), hooks=[hook])
    assert [step.info[1]["time"] for step in hook.steps[:4]] == [1, 2, 3, 1] and not hook.steps[2].next_obs.any()


def test_a_factory_that_cannot_go_to_a_subprocess_is_explained():
    lock = threading.Lock()
    with pytest.raises(UsageError, match=r"factory is sent to each process.*lock"):
        brief(lambda: lock and Counter(), subprocesses=True)


@pytest.mark.parametrize("obs_type", ["ram", "rgb"])
def test_an_atari_id_is_built_as_it_is_registered(obs_type):
    own = {"game": "breakout", "obs_type": obs_type, "full_action_space": True}
    gymnasium.register(f"Own-{obs_type}-v0", "ale_py.env:AtariEnv", kwargs=own, max_episode_steps=50)
    with EnvSource(f"Own-{obs_type}-v0").open(seed=0) as envs:
        envs.reset()
        ends = [envs.send(np.zeros(1, int)) or envs.receive()[1] for _ in range(100)]
    assert (envs.spaces.obs_dim, envs.spaces.act_dim) == (128 if obs_type == "ram" else (4, 84, 84), 18)
    assert [episode.length for ended in ends for episode in ended] == [50, 50]


# One env, and endless ones


class Licensed(Counter):
    """Only one may be open."""

    open = 0

    def __init__(self):
        if Licensed.open:
            raise OSError("no licence is free")
        Licensed.open += 1
        super().__init__(7)

    def close(self):
        Licensed.open = 0


def assert_true_transitions(run):
    batch = run.agent.memory.get(np.arange(len(run.agent.memory)), 1)
    np.testing.assert_array_equal(batch.next_obs - batch.obs, np.column_stack([0 * batch.length, batch.length]))


@pytest.mark.parametrize("flag", [True, False])
def test_an_env_that_exists_once_is_evaluated_between_its_episodes(flag, capsys):
    run = short_run(Licensed, single_env=flag, steps=100, eval_every=30, engine="eager")
    assert ("no licence is free" in capsys.readouterr().err) != flag and run.result["return_mean"] == 7
    assert_true_transitions(run)
    evaluated = [row["step"] for row in read_metrics(run.path / "metrics.csv") if "eval/return" in row]
    assert evaluated == ([35, 63, 91, 100] if flag else [30, 65, 93, 100]) and not Licensed.open


def test_a_factory_that_wraps_one_shared_simulator_is_noticed(capsys):
    simulator = Counter(1000)
    run = short_run(lambda: TimeLimit(simulator, 7), steps=100, eval_every=30, engine="eager")
    assert "wraps one and the same env" in capsys.readouterr().err
    assert_true_transitions(run)
    with pytest.raises(UsageError, match="--num_envs 1"):
        brief(lambda: TimeLimit(simulator, 7), num_envs=2)


def test_an_endless_env_is_evaluated_for_one_capped_episode_with_a_bar_and_the_advice_works(capsys, monkeypatch):
    monkeypatch.setattr("parlkit.training.evaluation._SECONDS_WITHOUT_A_BAR", 0)
    run = short_run(partial(OneState, -1), steps=5, final_episodes=100, eval_every=0, quiet=False)
    err = capsys.readouterr().err
    assert (run.result["final_episodes"], run.result["return_mean"]) == (1, 30_000)
    assert "Evaluating 100 episodes" in err and "the other 99 were not played" in err
    assert brief(OneState, env_kwargs={"length": -1, "max_episode_steps": 9}).result["return_mean"] == 9
