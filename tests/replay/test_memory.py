import copy
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import FrameStackObservation
from hypothesis import given, settings
from hypothesis import strategies as st

from parlkit import Spaces, Step, UsageError, ram
from parlkit.replay import FrameMemory, Priorities, ReplayMemory

from support.envs import Counter
from support.runs import short_run

STACK, GAMMA = 3, 0.5
IMAGES = Spaces(Box(0, 255, (STACK, 4, 4), np.uint8), Discrete(3))
StackMemory = partial(FrameMemory, new_channels=1)


def stack(env, episode, time):
    """Frames that spell (env, episode, step), after zeros for the steps before the first."""
    frames = np.zeros((STACK, 4, 4), np.uint8)
    for back in range(min(time + 1, STACK)):
        frames[STACK - 1 - back, 0] = 1, env, episode, time - back
    return frames


def history(moves):
    """Steps for a list of (env, ending), in which an ending of 1 terminates and 2 truncates."""
    clocks, steps = {}, []
    for serial, (env, ending) in enumerate(moves):
        episode, time = clocks.get(env, (0, 0))
        clocks[env] = (episode + 1, 0) if ending else (episode, time + 1)
        mask = np.arange(3) != serial % 3
        parts = (
            stack(env, episode, time),
            serial % 3,
            serial + 1.0,
            stack(env, episode, time + 1),
            ending == 1,
            ending == 2,
        )
        steps.append(Step.single(*parts, mask, ~mask)._replace(env=np.array([env])))
    return steps


def filled(memory, steps):
    memory.allocate(IMAGES)
    for step in steps:
        memory.add(step)
    return memory


def window(steps, first, n_step):
    """The steps that the transition `first` should cover, found the slow way."""
    found = []
    for step in steps[first:]:
        if step.env == steps[first].env:
            found.append(step)
            if step.terminated or step.truncated or len(found) == n_step:
                break
    return found


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(
    moves=st.lists(st.tuples(st.integers(0, 2), st.sampled_from([0, 0, 0, 0, 1, 2])), min_size=1, max_size=70),
    capacity=st.integers(1, 25),
    n_step=st.integers(1, 4),
    kind=st.sampled_from([ReplayMemory, StackMemory]),
    prioritized=st.booleans(),
)
def test_every_sampled_transition_is_a_true_window_of_one_episode(moves, capacity, n_step, kind, prioritized):
    steps = history(moves)
    memory = filled(kind(capacity, n_step, Priorities() if prioritized else None), steps)
    batch = memory.sample(40, GAMMA, np.random.default_rng(0))
    assert len(memory) == min(capacity, len(steps))
    for index, row in enumerate(batch.rows):
        covered = window(steps, max(range(row, len(steps), capacity)), n_step)
        first, last = covered[0], covered[-1]
        np.testing.assert_array_equal(batch.obs[index], first.obs[0])
        np.testing.assert_array_equal(batch.next_obs[index], last.next_obs[0])
        np.testing.assert_array_equal([batch.mask[index], batch.next_mask[index]], [first.mask[0], last.next_mask[0]])
        assert batch.action[index] == first.action[0]
        assert batch.reward[index] == sum(GAMMA**k * step.reward[0] for k, step in enumerate(covered))
        assert batch.discount[index] == GAMMA ** len(covered) * (not last.terminated[0])


LONG_EPISODES = [(serial % 2, 2 * (serial % 201 == 200)) for serial in range(700)]
LONG_EPISODES = [(env, ending or serial % 190 == 189) for serial, (env, ending) in enumerate(LONG_EPISODES)]


def test_frames_are_stored_once_and_give_the_plain_memorys_transitions():
    plain, frames = (filled(kind(300, 3), history(LONG_EPISODES)) for kind in (ReplayMemory, StackMemory))
    rows = np.arange(300)
    assert frames.intact(rows).all()
    np.testing.assert_equal(frames.get(rows, GAMMA), plain.get(rows, GAMMA))
    assert frames.get_state()["written"] <= 700 + 2 * 8  # two more for the start of each episode


@pytest.mark.parametrize("new_channels", [None, 1])
def test_images_that_are_not_stacks_are_stored_rightly_too(new_channels):
    images = np.random.default_rng(0).integers(256, size=(31, STACK, 4, 4), dtype=np.uint8)
    steps = [Step.single(images[t], 0, 0, images[t + 1], False, False) for t in range(30)]
    batch = filled(FrameMemory(200, new_channels=new_channels), steps).get(np.arange(30), GAMMA)
    np.testing.assert_equal([batch.obs, batch.next_obs], [images[:-1], images[1:]])


class Static(Counter):
    def __init__(self, shape):
        super().__init__(length=150)
        self.observation_space = Box(0, 255, shape, np.uint8)

    def observe(self):
        return self.np_random.integers(256, size=self.observation_space.shape, dtype=np.uint8)


@pytest.mark.parametrize(("shape", "stacked", "frames"), [((8, 8, 3), 0, 3), ((8, 8, 3), 4, 3), ((8, 8), 4, 1)])
def test_a_run_on_colour_or_stacked_images_keeps_its_whole_memory_with_each_frame_once(shape, stacked, frames):
    def make():
        return FrameStackObservation(Static(shape), stacked) if stacked else Static(shape)

    memory = short_run(make, steps=500, warmup=499, mem_size=200, eval_every=0, final_episodes=1).agent.memory
    assert memory.intact(np.arange(200)).all() and len(memory.get_state()["arrays"]["frames"]) < 1.15 * 200 * frames


@pytest.mark.parametrize("kind", [ReplayMemory, StackMemory])
def test_a_restored_memory_goes_on_as_the_original(kind):
    steps = history(LONG_EPISODES)
    original, restored = filled(kind(50, 3, Priorities()), steps[:75]), filled(kind(50, 3, Priorities()), [])
    original.priorities.update(np.arange(50), np.arange(50.0))
    restored.set_state(copy.deepcopy(original.get_state()))
    for memory in (original, restored):
        for step in steps[75:90]:
            memory.add(step)
    np.testing.assert_equal(*(memory.sample(99, GAMMA, np.random.default_rng(0)) for memory in (original, restored)))


def test_abandoned_episodes_dont_join_the_next():
    first, second = history([(0, 0), (0, 0)])
    memory = filled(ReplayMemory(10, n_step=3), [first])
    memory.end_episodes()
    memory.add(second)
    assert memory.get(np.array([0]), GAMMA).reward == 1


def test_steps_from_before_the_first_mask_allow_everything():
    first, second = history([(0, 0), (0, 0)])
    memory = filled(ReplayMemory(10), [first._replace(mask=None, next_mask=None), second])
    np.testing.assert_equal(memory.get(np.arange(2), GAMMA).next_mask, [[True] * 3, second.next_mask[0]])


def test_a_memory_too_large_for_the_container_is_refused_with_a_size_that_fits(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text("4000000000\n")
    monkeypatch.setattr(ram, "_CONTAINER_LIMITS", [tmp_path / "memory.max"])
    atari = Spaces(Box(0, 255, (4, 84, 84), np.uint8), Discrete(6))
    with pytest.raises(UsageError, match=r"1,000,000 transitions takes 7\.\d\d GB") as refusal:
        StackMemory(1_000_000).allocate(atari)
    fits = int(str(refusal.value).split("--mem_size ")[1].split()[0])
    assert fits > 100_000
    StackMemory(fits).allocate(atari)
    with pytest.raises(UsageError, match="--mem_size"):
        ReplayMemory(10**15, priorities=Priorities()).allocate(atari)
