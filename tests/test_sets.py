"""Sets and graphs, from the env to the export."""

from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np
import onnxruntime
import paddle
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import parlkit
from parlkit import UsageError
from parlkit.envs.spaces.observations import part_at
from parlkit.envs.spaces.padding import padded
from parlkit.tree import batch_of_one

from support.runs import AUTO, ON_POLICY, StopAt, assert_same_weights, needs_compiler, short_run
from support.sets import FORMS, Largest, shown

PICKERS = ["dqn", "qrdqn", "ppo", "a2c"]
_FOLDER = TemporaryDirectory()
quickly = settings(max_examples=12, deadline=None, derandomize=True, database=None)


def picking(form, algorithm, **more):
    return short_run(partial(Largest, form), algorithm, **FORMS[form] | {"eval_every": 0} | more)


class Served:
    """A trained policy, and its export."""

    def __init__(self, form, algorithm):
        run = picking(form, algorithm, logdir=Path(_FOLDER.name, form + algorithm))
        self.agent, (path,) = parlkit.load(run), parlkit.export(run, run.path / "policy.onnx")
        self.session = onnxruntime.InferenceSession(path)

    def batch(self, obs):
        return batch_of_one(padded(self.agent.spaces.observation, obs, grows=True))

    def arrays(self, obs):
        return {leaf.name: part_at(self.batch(obs), leaf.path) for leaf in self.agent.spaces.observations.leaves}

    def outputs(self, obs):
        """The network's output for each entity, and any state value."""
        parts = self.agent.encoder.parts_in_paddle(list(map(paddle.to_tensor, self.arrays(obs).values())))
        model = self.agent.alg.model
        return model(parts).numpy()[0], model.value(parts).item() if hasattr(model, "value") else 0

    def picks(self, obs):
        """By `predict` and by the export, whose arrays then have no padding."""
        feed, (layout,) = self.arrays(obs), self.agent.spaces.sets
        for role, leaf in layout.roles.items():
            mask = layout.array("mask" if role in ("entities", "mask") else "edge_mask", self.batch(obs))
            feed[leaf.name] = feed[leaf.name][:, : mask.sum()]
        actions = {self.session.run(None, each)[0].item() for each in (feed, self.arrays(obs))}
        return {self.agent.predict(obs), *actions}


served = cache(Served)


@needs_compiler
@pytest.mark.parametrize(
    ("form", "algorithm"), [*((form, "dqn") for form in FORMS), ("dict", "qrdqn"), ("graph", "ppo")]
)
@quickly
@given(seed=st.integers(0, 999), count=st.sampled_from([1, 2, 5, 6, 7, 40]))
def test_shuffling_renumbering_and_padding_change_no_value_and_no_choice(form, algorithm, seed, count):
    policy, rng = served(form, algorithm), np.random.default_rng(seed)
    items, links, order = (
        rng.uniform(0, 100, (count, 2)),
        rng.integers(count, size=(2 * count, 3)),
        rng.permutation(count),
    )
    renumbered = np.column_stack([np.argsort(order)[links[:, :2]], links[:, 2]])[rng.permutation(len(links))]
    plain, shuffled = shown(form, items, links), shown(form, items[order], renumbered, room=count + 9, padding=77)
    (scores, value), (others, other_value) = policy.outputs(plain), policy.outputs(shuffled)
    np.testing.assert_allclose(others[:count], scores[order], rtol=1e-4, atol=1e-5)
    assert other_value == pytest.approx(value, rel=1e-4, abs=1e-5)
    best = scores[:count].reshape(count, -1).mean(axis=1).argmax()
    assert policy.picks(plain) == {best} == {order[index] for index in policy.picks(shuffled)}


@needs_compiler
@pytest.mark.parametrize("form", FORMS)
def test_an_empty_set_works(form):
    policy = served(form, "dqn")
    assert policy.picks(shown(form, [])) == {0} and np.isfinite(policy.outputs(shown(form, []))[0]).all()


@needs_compiler
def test_a_graphs_links_their_direction_and_their_features_all_count():
    policy, items = served("graph", "dqn"), [[10, 20], [30, 40], [50, 60]]
    links = [[], [0, 1, 1], [1, 0, 1], [0, 1, 8], [0, 2, 1]]
    assert len({policy.outputs(shown("graph", items, own))[0][:3].tobytes() for own in links}) == len(links)


@pytest.mark.parametrize("algorithm", PICKERS)
def test_it_learns_to_pick_and_does_so_in_larger_sets(algorithm):
    own = {"steps": 4_000, "num_envs": 8} if algorithm in ON_POLICY else {"steps": 1_500, "mem_size": 1_500}
    run = picking("dict", algorithm, gamma=0.0, lr=5e-3, **own)
    assert run.result["engine"] == AUTO
    for room in (6, 18):  # random picks get -150, and -200
        assert parlkit.evaluate(parlkit.load(run), partial(Largest, "dict", room), 20).mean > -30


@pytest.mark.parametrize(
    ("algorithm", "form"),
    [("ddpg", "graph"), ("td3", "sequence"), ("sac", "graph"), ("ppo", "sequence"), ("ppo", "graph")],
)
def test_continuous_actions_depend_on_a_set_of_any_size_and_not_on_its_order(algorithm, form):
    run = short_run(partial(Largest, form, continuous=True), algorithm, max_entities=8, eval_every=0, steps=96)
    agent, items = parlkit.load(run), np.random.default_rng(0).uniform(0, 100, (20, 2))
    actions = [agent.predict(shown(form, own)).item() for own in (items, items[::-1], items[:5])]
    assert actions[0] == pytest.approx(actions[1], abs=1e-3) and actions[0] != actions[2]
    assert run.result["engine"] == AUTO


@needs_compiler
@pytest.mark.parametrize("more", [{"recurrent": "gru", "sequence_length": 4}, {"prioritized": True, "n_step": 3}])
def test_a_pooled_set_goes_with_recurrence_priorities_and_both_exports(more):
    run = short_run(partial(Largest, "dict", continuous=True), "td3", max_entities=6, eval_every=0, steps=96, **more)
    assert parlkit.export(run, "policy.onnx") and parlkit.export(run, "policy", "paddle")


def test_hdqn_reads_a_table_as_a_set_at_both_levels():
    subgoals = parlkit.envs.Subgoals(2, lambda obs, index: bool(obs["present"][2 + index]))
    run = short_run(
        partial(Largest, "table"), "hdqn", entities=["items:present"], subgoals=subgoals, wrappers=[Wrapping]
    )
    assert all(len(level.spaces.sets) == 1 for level in run.agent.policies().values())


class Wrapping(gymnasium.ActionWrapper):
    def action(self, action):
        return action % len(self.unwrapped.items)


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_a_resume_is_exact(algorithm):
    whole = picking("graph", algorithm, steps=192)
    picking("graph", algorithm, steps=192, logdir="parts", hooks=[StopAt(128)])
    resumed = parlkit.train(algorithm, partial(Largest, "graph"), logdir="parts", resume=True, quiet=True)
    assert_same_weights(whole.agent, resumed.agent)


def test_a_loaded_policy_reads_an_entitys_keys_in_the_order_that_it_learned_with():
    run, env = picking("tuples", "dqn"), partial(Largest, "tuples")
    obs = env().reset(seed=0)[0]
    packed = [
        x.spaces.observations.pack(batch_of_one(padded(x.spaces.observation, obs)))
        for x in (run.agent, parlkit.load(run))
    ]
    np.testing.assert_array_equal(*packed)


def test_envs_in_processes_give_the_same_weights():
    assert_same_weights(*(picking("dict", "ppo", subprocesses=apart).agent for apart in (False, True)))


@pytest.mark.parametrize("algorithm", ["bc", "cql", "iql"])
@pytest.mark.parametrize("form", ["sequence", "table"])
def test_a_rule_is_logged_and_learned_offline(algorithm, form):
    def rule(obs):
        return int((obs["items"] if form == "table" else obs)[:, 0].argmax())

    env = partial(Largest, form)
    log = parlkit.collect(rule, "log.hdf5", 400, env=env)
    run = parlkit.train(algorithm, data=log, updates=300, lr=5e-3, batch_size=32, held_out=0, quiet=True, **FORMS[form])
    assert parlkit.evaluate(parlkit.load(run), env, 20).mean > -30


def test_an_envs_own_mask_narrows_the_choice_and_is_then_needed():
    class Even(Largest):
        def action_masks(self):
            return np.arange(len(self.items)) % 2 == 0

        def step(self, action):
            assert action % 2 == 0
            return super().step(action)

    for algorithm in ("dqn", "ppo"):
        agent = parlkit.load(short_run(Even, algorithm, pick_from="obs"))
        for count in (4, 20):
            assert agent.predict(np.ones((count, 2), np.float32), np.arange(count) == 3) == 3
        with pytest.raises(UsageError, match="learned with action masks"):
            agent.predict(np.ones((4, 2), np.float32))


class OwnSetNetwork(parlkit.Model):
    def __init__(self, obs_dim, act_dim, obs_parts):
        super().__init__()
        self.parts, self.score = obs_parts, paddle.nn.Linear(obs_parts["items"][1], 1)

    def forward(self, obs):
        parts = self.parts.split(obs)
        return self.score(parts["items"]).squeeze(2) * parts["present"]


def test_a_users_model_gets_the_entities_by_name_with_shared_statistics():
    run = picking("table", "dqn", model=OwnSetNetwork, gamma=0.0, lr=0.02)
    agent, items = parlkit.load(run, model=OwnSetNetwork), np.random.default_rng(0).uniform(0, 100, (9, 2))
    assert agent.predict(shown("table", items)) == 8 - agent.predict(shown("table", items[::-1]))
    features = agent.encoder(agent.spaces.observations.pack(batch_of_one(shown("table", [[30, 40]] * 3, padding=9))))
    rows = agent.spaces.obs_parts.split(features)["items"][0]
    assert (rows[:3] == rows[0]).all() and rows[0].all() and not rows[3:].any()


def test_a_flag_says_that_a_square_table_is_no_image():
    square = spaces.Box(0, 1, (16, 16))
    options = parlkit.envs.SpaceOptions("parts")
    assert parlkit.Spaces(square, square).with_options(options).has_images
    read = parlkit.Spaces(square, square).with_options(options._replace(entities=("obs",)))
    assert not read.has_images and read.obs_parts == {"obs": (16, 16)}
    assert parlkit.Spaces.from_json(read.to_json()).obs_parts.sets == read.obs_parts.sets


@pytest.mark.parametrize(
    ("form", "given", "fault"),
    [
        ("sequence", {"max_entities": 3}, "there is room for 3. Raise --max_entities"),
        ("graph", {"max_edges": 3}, "there is room for 3. Raise --max_edges"),
        ("dict", {"pick_from": "clock"}, "the observation's sets are: items"),
        ("table", {"entities": ["present"], "pick_from": None}, "a Box with a row for each entity"),
        ("table", {"entities": ["items:here"]}, "names here, and the observation has items, present"),
        ("sequence", {"frame_stack": 2}, "can't be stacked"),
        ("sequence", {"recurrent": "gru"}, "can't pick an entity"),
    ],
)
def test_a_mistake_is_explained(form, given, fault):
    with pytest.raises(UsageError, match=fault):
        picking(form, "dqn", **given)
