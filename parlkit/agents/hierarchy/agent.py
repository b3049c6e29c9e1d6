"""The agent for h-DQN."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector.utils import create_empty_array

from parlkit.agents.env_agent import EnvAgent
from parlkit.agents.hierarchy.conditioning import controller_spaces, meta_spaces
from parlkit.agents.hierarchy.options import Option
from parlkit.agents.hierarchy.policy import OptionPolicy
from parlkit.agents.policy.checks import check_finite
from parlkit.agents.policy.exploration import EpsilonGreedy
from parlkit.agents.policy.player import Player
from parlkit.agents.policy.preprocessor import Normalization
from parlkit.agents.policy.shape_checks import check_algorithm
from parlkit.agents.q import QAgent
from parlkit.agents.replay_agent import UNPLAYED
from parlkit.algorithms import HDQN
from parlkit.algorithms.base.stats import extended
from parlkit.data import State, Step
from parlkit.envs import Spaces, Subgoals
from parlkit.envs.infos import numbers_in
from parlkit.errors import MismatchError, UsageError, require
from parlkit.replay import ReplayMemory
from parlkit.tree import take

_CONTROLLER_UNIT = 0.1  # of its rewards, which are 1 for reaching a subgoal


class HDQNStats(NamedTuple):
    meta_loss: float | None  # None where the meta-controller took no update, as before any option has ended
    q: float | None  # the meta-controller's, in the env's rewards
    controller_loss: float
    controller_q: float


def _joined_stats(meta: Any, controller: Any) -> Any:
    """With any further statistics of either level's loss, under that level's name."""
    stats = HDQNStats(meta and meta.loss, meta and meta.q, controller.loss, controller.q)
    levels = {"meta": meta, "controller": controller}
    extras = {f"{level}_{name}": getattr(own, name) for level, own in levels.items() if own for name in own._fields[3:]}
    return extended(stats, extras)


class HierarchicalAgent(EnvAgent):
    """h-DQN's agent, which is two `QAgent`s.

    `meta` picks a subgoal that doesn't hold yet. `controller` pursues it until it is reached, the episode ends, or
    `option_steps` have passed. Both schedules of epsilon count env steps. Call `reset` when an episode starts,
    unless you call `observe`.

    Args:
        algorithm: an `HDQN`.
        memory: the controller's replay memory. With none, the agent can act but not learn.
        meta_memory: the meta-controller's, which holds options. Its `n_step` must be 1.
        exploration: the controller's.
        meta_exploration: the meta-controller's.
        option_steps: env steps after which the controller gives a subgoal up.
        other_subgoals: the controller also learns each step as if it had pursued this many others, drawn at random.
        failing_epsilon: the controller's epsilon is at least this times its subgoal's recent failure rate.
        meta_every: the controller's gradient updates for each one of the meta-controller's.
    """

    draws_together = True

    def __init__(
        self,
        algorithm: HDQN,
        spaces: Spaces,
        subgoals: Subgoals,
        *,
        memory: ReplayMemory | None = None,
        meta_memory: ReplayMemory | None = None,
        exploration: EpsilonGreedy | None = None,
        meta_exploration: EpsilonGreedy | None = None,
        option_steps: int = 50,
        other_subgoals: int = 0,
        failing_epsilon: float = 0.0,
        meta_every: int = 1,
        batch_size: int = 64,
        sync_every: int = 100,
        normalize: str | Normalization = "auto",
        normalize_values: bool | None = False,
        seed: int | None = None,
    ) -> None:
        check_algorithm(algorithm, ("meta", "controller", "option_outcome"), "A HierarchicalAgent takes an HDQN")
        require(isinstance(subgoals, Subgoals), f"Give subgoals as a parlkit.envs.Subgoals, not {subgoals!r}.")
        require(option_steps >= 1 and other_subgoals >= 0, "option_steps must be 1 or more, other_subgoals 0 or more.")
        require(meta_every >= 1, f"meta_every must be at least 1, not {meta_every}.")
        require(0 <= failing_epsilon <= 1, f"failing_epsilon must be from 0 to 1, not {failing_epsilon}.")
        require((memory is None) == (meta_memory is None), "To learn, give both a memory and a meta_memory.")
        require(meta_memory is None or meta_memory.n_step == 1, "The meta_memory holds options. Leave its n_step at 1.")
        require(spaces.options.frame_stack == 1, "h-DQN stacks no frames. Wrap the env in FrameStackObservation.")
        require(not getattr(algorithm.meta, "columns", None), "An option has no columns. Give them to the controller.")
        self.subgoals = subgoals
        self.other_subgoals, self.meta_every = min(other_subgoals, len(subgoals) - 1), meta_every
        self.rewards_per_discount = 1 if algorithm.discount_steps else option_steps
        shared: dict[str, Any] = {"batch_size": batch_size, "sync_every": sync_every, "normalize": normalize}
        shared["normalize_values"] = normalize_values
        above, below = self.level_spaces(spaces, subgoals)
        self.controller = QAgent(
            algorithm.controller, below, memory=memory, exploration=exploration, seed=seed, **shared
        )
        own_seed = int(self.controller.rng.integers(2**63))
        self.meta = QAgent(
            algorithm.meta, above, memory=meta_memory, exploration=meta_exploration, seed=own_seed, **shared
        )
        self.meta.masked, self.controller.masked = True, spaces.shows_mask
        levels: Any = self.meta.policy, self.controller.policy
        self.policy = OptionPolicy(spaces, subgoals, levels[0], levels[1], option_steps, failing_epsilon)
        self.player, self._tally = Player(self.policy), self.policy.tally
        super().__init__(algorithm, spaces, memory, [self.player])
        self._options: dict[int, Option] = {}  # of each training env, for the meta-controller to learn from

    @property
    def value_unit(self) -> float:
        return self.meta.value_unit

    @staticmethod
    def level_spaces(spaces: Spaces, subgoals: Subgoals) -> tuple[Spaces, Spaces]:
        """The spaces of the meta-controller, whose actions are subgoals, and of the controller, which also sees one."""
        return meta_spaces(spaces, len(subgoals)), controller_spaces(spaces, len(subgoals), subgoals.masks)

    def subgoal(self, env: int = 0) -> str | None:
        """The name of the subgoal that the last greedy action was for, or None."""
        for subgoal, age in self.player.greedy.carry[env : env + 1].tolist():
            return self.subgoals.names[subgoal] if age else None
        return None

    def annotate(self, step: Step) -> Step:
        if "option" in step.extras:
            return step
        if len(step.env):
            latest = self.player.latest
            if latest is None or step.env.max() >= len(latest.carry):
                raise UsageError("h-DQN learns from its own steps. Call sample before each observe.")
            step = step._replace(extras=step.extras | {"option": latest.extras["option"][step.env]})
        self.player.follow(step)
        return step

    def observe(self, step: Step) -> None:
        envs, layout = step.env.tolist(), self.spaces.observations
        if not envs:
            self.player.follow(step)
            return
        if layout.numbers or not np.isfinite(step.reward).all():  # the controller checks categories as it packs them
            check_finite(layout, self.steps, layout.pack(step.obs), step.reward, layout.pack(step.next_obs))
        step = self.annotate(self._with_masks(step))
        for row, (env, (subgoal, age)) in enumerate(zip(envs, step.extras["option"].tolist(), strict=True)):
            if age == 1 or env not in self._options:  # the latter after a gap, from which the option then counts
                self._options[env] = Option(subgoal, take(step.obs, [row]))
            self._options[env].age = age
        options = [self._options[env] for env in envs]
        reached = self._teach_controller(step, options)
        self.steps += len(envs)
        for row, (env, option) in enumerate(zip(envs, options, strict=True)):
            option.rewards.append(float(step.reward[row]))
            for key in self.meta._prices:
                option.costs.setdefault(key, []).append(float(numbers_in(step, key)[row]))
            if step.terminated[row] or step.truncated[row] or reached[row] or option.age >= self.policy.option_steps:
                self._teach_meta(option, step.select([row]))
                self._tally.add(self._options.pop(env), bool(reached[row]))

    def abandon_episodes(self) -> None:
        super().abandon_episodes()
        self._options.clear()

    def explorations(self) -> list[Any]:
        return [self.meta.exploration, self.controller.exploration]

    def update(self) -> HDQNStats:
        return self._update_both(1)[0]

    def update_many(self, count: int) -> list[Any]:
        return self._update_both(count) if self._skips_update else super().update_many(count)

    def _update_both(self, count: int) -> list[Any]:
        below = self.controller.update_many(count)
        due = [bool(self.meta.memory) and (self.updates + index) % self.meta_every == 0 for index in range(count)]
        above = iter(self.meta.update_many(sum(due)))
        self.updates += count
        return [_joined_stats(next(above) if now else None, own) for now, own in zip(due, below, strict=True)]

    def scalars(self) -> dict[str, float]:
        return self.controller.scalars() | {"meta_epsilon": self.meta.exploration.epsilon} | self._tally.scalars()

    def policies(self) -> dict[str, Any]:
        return {".meta": self.meta, ".controller": self.controller}

    def get_policy(self) -> State:
        learners = {"meta": self.meta.get_policy(), "controller": self.controller.get_policy()}
        rest = {name: {key: own[key] for key in own if key != "weights"} for name, own in learners.items()}
        return {**super().get_policy(), **rest, "subgoals": self.subgoals.get_state()}

    def set_policy(self, policy: State) -> None:
        if "subgoals" in policy and policy["subgoals"]["names"] != self.subgoals.names:
            saved = "; ".join(policy["subgoals"]["names"][:8])
            raise MismatchError(f"The saved agent has other subgoals ({saved}). Give those that it was trained with.")
        masks: Any = self.subgoals.masks
        if "subgoals" in policy and not np.array_equal(policy["subgoals"].get("masks"), masks):
            raise MismatchError("The saved agent's subgoals have other masks. Give those that it was trained with.")
        super().set_policy(policy)
        for name, learner in {"meta": self.meta, "controller": self.controller}.items():
            if name in policy:  # a file of bare weights has neither
                learner.set_policy({**policy[name], "weights": learner.get_weights()})

    def get_state(self) -> State:
        like = create_empty_array(self.spaces.observation)
        return {
            "policy": self.get_policy(),
            "meta": self.meta.get_state(),
            "controller": self.controller.get_state(),
            "options": [[env, option.get_state(like)] for env, option in sorted(self._options.items())],
            "tally": self._tally.get_state(),
        }

    def set_state(self, state: State) -> None:
        self.set_policy(state["policy"])
        self.meta.set_state(state["meta"])
        self.controller.set_state(state["controller"])
        like = create_empty_array(self.spaces.observation)
        self._options = {env: Option.from_state(own, like) for env, own in state["options"]}
        carry = self.policy.initial(max(self._options, default=-1) + 1)
        for env, option in self._options.items():
            carry[env] = option.subgoal, option.age
        self.player.restore(carry)
        self._tally.set_state(state["tally"])
        self.steps, self.updates = self.controller.steps, self.controller.updates

    def _keep_costs(self, keys: Sequence[str]) -> None:
        self.meta._keep_costs(keys)
        self.controller._keep_costs(keys)

    def _set_prices(self, prices: dict[str, float], reward_unit: float) -> None:
        self.meta._set_prices(prices, reward_unit)
        self.controller._set_prices(prices, _CONTROLLER_UNIT)

    def _teach_controller(self, step: Step, options: list[Option]) -> np.ndarray:
        """To the controller, reaching a subgoal pays 1 and is terminal. Returns whether each row reached its own."""
        count, others = len(options), self.other_subgoals
        goals = np.array([[option.subgoal] for option in options])
        truncated = step.truncated | np.array([option.age >= self.policy.option_steps for option in options])
        if others:
            offsets = self.controller.rng.random((count, len(self.subgoals) - 1)).argsort(axis=1) + 1
            goals = np.concatenate([goals, (goals + offsets[:, :others]) % len(self.subgoals)], axis=1)
        reached = self.subgoals.reached(step.next_obs, goals)
        env, own_env, own_truncated = step.env, step.env, truncated
        if others:  # each of their rows is an episode of one step, in an env of its own
            step = step.select(np.arange(count).repeat(1 + others))
            env, truncated = np.full(goals.size, UNPLAYED), np.ones(goals.size, bool)
            env[:: 1 + others], truncated[:: 1 + others] = own_env, own_truncated
        obs, next_obs = (self.policy.joined(each, goals.ravel()) for each in (step.obs, step.next_obs))
        paid = reached.ravel()
        rows = Step(obs, step.action, paid * 1.0, next_obs, step.terminated | paid, truncated, env, *step[7:])
        self.controller.observe(rows)
        return reached[:, 0]

    def _teach_meta(self, option: Option, last: Step) -> None:
        reward, power = self.alg.option_outcome(option.rewards)
        whole = last._replace(obs=option.start, action=np.array([option.subgoal]), reward=np.array([reward]))
        costs = {key: np.array([self.alg.option_outcome(own)[0]]) for key, own in option.costs.items()}
        self.meta.observe(whole._replace(extras=costs, mask=None, next_mask=self.policy.open_subgoals(last.next_obs)))
        assert self.meta.memory is not None
        self.meta.memory.stretch_newest(power)
