"""The agent for QMIX and MADDPG."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import paddle
from gymnasium.spaces import Dict
from numpy.typing import DTypeLike

from parlkit.agents.policy.checks import check_finite
from parlkit.agents.policy.exploration import ActionNoise, EpsilonGreedy
from parlkit.agents.policy.heads import ActorPolicy, QPolicy
from parlkit.agents.policy.inputs import make_preprocessor
from parlkit.agents.policy.player import Player
from parlkit.agents.policy.preprocessor import Normalization
from parlkit.agents.policy.shape_checks import probe
from parlkit.agents.teams.credit import Credit
from parlkit.agents.teams.team import Outcomes, Team
from parlkit.algorithms import MADDPG, QMIX
from parlkit.data import Batch, Column, GroupLayout, History, State, Step, TeamLayout
from parlkit.engine import Engine
from parlkit.engine.tensors import inference
from parlkit.envs import Roster, SpaceOptions, Spaces
from parlkit.envs.spaces.observations import MAX_FEATURES, arrays_of
from parlkit.errors import require
from parlkit.models import Model
from parlkit.notices import inform
from parlkit.replay import ReplayMemory
from parlkit.replay.absences import LateRewards

_OF_EACH_AGENT = ("rewards", "terminated", "acted")  # the extras of a team's step


class _GroupNetwork:
    """Runs one group's network for its policy: a Q network, or an actor."""

    gaussian = False

    def __init__(self, model: Model, engine: Engine, spaces: Spaces) -> None:
        self.model, self.engine, self._discrete = model, engine, spaces.discrete
        probe(model, "forward" if spaces.discrete else "policy", spaces, [("batch", spaces.act_dim)])
        self.act = engine.function(self.action)

    def action(self, obs: paddle.Tensor) -> paddle.Tensor:
        with inference(self.model):
            return self.model(obs) if self._discrete else self.model.policy(obs)

    q_values = action


class ReplayTeam(Team):
    """A team that learns as one, from a memory of its joint steps. Each group acts by its own network alone.

    Args:
        algorithm: a `QMIX` or a `MADDPG`, whose Model has this roster's `layout_of`.
        memory: the replay memory, or for recurrent networks a `SequenceMemory`. With none, the team can only act.
        explorations: for each group, an `EpsilonGreedy` if its actions are discrete, and else an `ActionNoise`. Their
            schedules count the team's steps.
        batch_size: the team's steps in each gradient update.
        sync_every: gradient updates between updates of the target network; None if the algorithm makes its own.
        shared_reward: for MADDPG, whether each agent learns from the team's mean reward, even after it has left, and
            not from its own. None does so while the rewards have varied over time and never between agents.
        clip_rewards: for MADDPG, whether each agent's rewards are clipped to [-1, 1]. The envs clip QMIX's sum.
    """

    def __init__(
        self,
        algorithm: QMIX | MADDPG,
        roster: Roster,
        *,
        memory: ReplayMemory | None = None,
        explorations: Sequence[EpsilonGreedy | ActionNoise | None] = (),
        batch_size: int = 64,
        sync_every: int | None = None,
        normalize: str | Normalization = "auto",
        normalize_values: bool | None = False,
        seed: int | None = None,
        shared_reward: bool | None = None,
        clip_rewards: bool = False,
    ) -> None:
        self.rng, self.batch_size, self.sync_every = np.random.default_rng(seed), batch_size, sync_every
        require(not getattr(algorithm, "columns", None), "A team's algorithm takes no columns. Leave them out.")
        players = []
        explorations = explorations or [None] * len(roster.groups)
        for group, model, exploration in zip(roster.groups, algorithm.model.policies, explorations, strict=True):
            network, own_seed = _GroupNetwork(model, algorithm.engine, group.spaces), int(self.rng.integers(2**63))
            kind: Any = QPolicy if group.spaces.discrete else ActorPolicy
            policy = kind(network, group.spaces, exploration, normalize, np.random.default_rng(own_seed))
            players.append(Player(policy))
        self._own_rewards = not hasattr(algorithm.model, "mixer")
        credit = Credit(shared_reward if self._own_rewards else True, clip_rewards)
        super().__init__(algorithm, roster, players, memory, credit)
        algorithm._normalize_values(normalize_values)
        self._layout, self._state_spaces = algorithm.model.layout, _state_spaces(roster)
        if memory is not None and "state" not in self._state_spaces.observation.spaces:  # type: ignore[attr-defined]
            inform("The agents' observations are too large to be read as one state, which says only who is alive.")
        self._state_encoder = make_preprocessor(self._state_spaces, normalize, False)
        fields: list[tuple[str, DTypeLike, tuple[int, ...]]]
        fields = [("state", np.float32, self._state_spaces.observations.shape), ("alive", bool, (self._layout.agents,))]
        for index, group in enumerate(roster.groups):
            packed = group.spaces.observations
            fields.append((f"obs {index}", packed.dtype, (len(group), *packed.shape)))
            fields.append((f"mask {index}", bool, (len(group) * group.spaces.act_dim,)))
        self._record = np.dtype(fields, align=True)
        sizes = [len(group) * policy.state_size for group, policy in zip(roster.groups, self._policies, strict=True)]
        self._recurrent, self._late = any(sizes), LateRewards(self.memory, algorithm.gamma)
        self._order = np.concatenate([group._places for group in roster.groups])  # of the agents, group by group
        if memory is not None:
            self._allocate(memory, sizes)

    @staticmethod
    def layout_of(roster: Roster) -> TeamLayout:
        """Where everything lies in the features that the team's Model gets."""
        groups = [GroupLayout(len(x), x.spaces.obs_dim, x.spaces.act_dim, x.spaces.discrete) for x in roster.groups]
        return TeamLayout(groups, _state_spaces(roster).obs_dim)

    def act(self, observations: Any, explore: bool = False, mask: np.ndarray | None = None) -> Any:
        for exploration in self.explorations() if explore else ():
            exploration.steps = self.steps
        return super().act(observations, explore)

    def update(self) -> Any:
        require(self.memory is not None, "This team has no memory. Build it with memory=ReplayMemory(...).")
        batch = self._as_the_algorithm_takes(self.memory.sample(self.batch_size, self.alg.gamma, self.rng))
        stats = self.alg.update(batch)
        if self.memory.priorities:
            self.memory.priorities.update(batch.rows, stats.td_error / self.value_unit)
        self._count_updates(1)
        return stats

    def abandon_episodes(self) -> None:
        super().abandon_episodes()
        self._late.clear()

    def explorations(self) -> list[Any]:
        return [policy.exploration for policy in self._policies]

    def get_state(self) -> State:
        return super().get_state() | {
            "state_encoder": self._state_encoder.get_state(),
            "rngs": [rng.bit_generator.state for rng in self._generators()],
            "recurrent": [player.training.carry for player in self._players if player.remembers],
            "counts": [self.steps, self.updates],
            "credit": self._credit.get_state(),
            "late": self._late.get_state(),
            "explorations": [each.get_state() for each in self.explorations()],
        }

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._state_encoder.set_state(state["state_encoder"])
        for rng, own in zip(self._generators(), state["rngs"], strict=True):
            rng.bit_generator.state = own
        for player, own in zip([x for x in self._players if x.remembers], state["recurrent"], strict=True):
            player.restore(own.copy())
        self.steps, self.updates = state["counts"]
        self._credit.set_state(state["credit"])
        self._late.set_state(state["late"])
        for exploration, own in zip(self.explorations(), state["explorations"], strict=True):
            exploration.set_state(own)

    def _generators(self) -> list[np.random.Generator]:
        return [self.rng, *(policy.rng for policy in self._policies)]

    def _observe(self, step: Step, outcomes: Outcomes) -> None:
        credited = self._credit.rewards(outcomes.rewards)
        leaving = outcomes.acted & outcomes.left & ~(step.terminated | step.truncated)[:, None]
        leaving &= self._own_rewards and self._credit.reaches_the_absent
        outcomes = outcomes._replace(rewards=credited, terminated=outcomes.terminated | leaving)
        count, steps = len(step.env), self._steps_of(step, outcomes)
        before, after = records = np.zeros((2, count), self._record)
        for record, team_obs in zip(records, (step.obs, step.next_obs), strict=True):
            record["state"] = self._state_spaces.observations.pack(self.roster.state(team_obs))
            record["alive"] = team_obs["alive"][:, self._order]
        check_finite(self._state_spaces.observations, self.steps, before["state"], step.reward, after["state"])
        self._state_encoder.observe(before["state"])
        actions, states = [], []
        for index, (policy, (own, acted)) in enumerate(zip(self._policies, steps, strict=True)):
            packed = [policy.spaces.observations.pack(each) for each in (own.obs, own.next_obs)]
            check_finite(policy.spaces.observations, self.steps, packed[0], own.reward, packed[1])
            for record, obs, mask in zip(records, packed, (own.mask, own.next_mask), strict=True):
                record[f"obs {index}"] = obs.reshape(record[f"obs {index}"].shape)
                record[f"mask {index}"] = True if mask is None else mask.reshape(count, -1)
            actions.append(self._stored(policy.spaces, own.action, acted).reshape(count, -1))
            states += [each.reshape(count, -1) for each in self._follow(index, own, packed[0], acted)]
        extras = {name: getattr(outcomes, name)[:, self._order] for name in _OF_EACH_AGENT}
        if self._recurrent:
            extras |= {"state": np.hstack(states[::2]), "next_state": np.hstack(states[1::2])}
        obs, next_obs = records.view(np.uint8).reshape(2, count, -1)
        ends = step.terminated, step.truncated
        self._add(Step(obs, np.hstack(actions), step.reward, next_obs, *ends, step.env, extras=extras))
        self.alg.popart.observe(credited if self._own_rewards else step.reward)
        self._late.follow(step, extras["rewards"], leaving[:, self._order])

    def _allocate(self, memory: Any, state_sizes: list[int]) -> None:
        require(
            all(state_sizes) == any(state_sizes) == hasattr(memory, "sequence_length"),
            "Either all of a team's networks are recurrent and learn from a SequenceMemory, or none is. For a "
            "recurrent --model, add --recurrent own.",
        )
        require(
            not self._own_rewards or (memory.n_step == 1 and not memory.priorities),
            "MADDPG draws single steps uniformly. Give its memory no n_step or priorities.",
        )
        actions = sum(self._layout.action_widths) if self._own_rewards else self._layout.agents
        columns = {"obs": Column((self._record.itemsize,), np.uint8), "action": Column((actions,))}
        columns |= dict.fromkeys(_OF_EACH_AGENT, Column((self._layout.agents,)))
        memory.allocate(self.spaces, columns | ({"state": Column((sum(state_sizes),))} if self._recurrent else {}))

    def _stored(self, spaces: Spaces, env_actions: np.ndarray, acted: np.ndarray) -> np.ndarray:
        """For QMIX, indices. For MADDPG, one-hot rows or numbers in [-1, 1], which are 0 for one that didn't act."""
        action = spaces.actions.from_env(env_actions)
        if not self._own_rewards:
            return action
        if spaces.discrete:
            action = action[:, None] == np.arange(spaces.act_dim)
        return action * acted[:, None]

    def _follow(self, group: int, own: Step, packed: np.ndarray, acted: np.ndarray) -> Sequence[np.ndarray]:
        """Move a group's normaliser, exploration and recurrent states on. It returns those states, before and after."""
        policy: Any = self._policies[group]
        if acted.any():
            policy.encoder.observe(packed[acted])
        policy.masked = policy.masked or own.mask is not None
        for row in own.env[own.terminated | own.truncated].tolist():
            policy.exploration.end_episode(row)
        if not self._recurrent:
            return ()
        before, after = self._players[group].follow(own._replace(truncated=own.truncated | ~acted))
        return before, after * (acted & ~own.terminated)[:, None]

    def _as_the_algorithm_takes(self, batch: Batch) -> Batch:
        if isinstance(batch.obs, History):
            obs: Any = replace(batch.obs, obs=self._features(batch.obs.obs))
            next_obs: Any = replace(obs, rows=batch.next_obs.rows)
        else:
            obs, next_obs = self._features(batch.obs), self._features(batch.next_obs)
        batch = batch._replace(obs=obs, next_obs=next_obs)
        if not self._own_rewards:
            return batch
        rewards, terminated, acted = (batch.extras[name] for name in _OF_EACH_AGENT)
        return batch._replace(reward=rewards, discount=self.alg.gamma * (1 - terminated), weight=acted)

    def _features(self, stored: np.ndarray) -> np.ndarray:
        records, own, masks = stored.view(self._record)[:, 0], [], []
        for index, policy in enumerate(self._policies):
            packed = records[f"obs {index}"]
            own.append(policy.encoder(packed.reshape(-1, *packed.shape[2:])).reshape(len(records), -1))
            masks.append(records[f"mask {index}"])
        parts = [*own, self._state_encoder(records["state"]), records["alive"], *masks]
        return np.concatenate(parts, axis=1, dtype=np.float32)


def _state_spaces(roster: Roster) -> Spaces:
    """The mixer and the critics read the state as plain numbers, so that of large cameras is left out."""
    space = roster.state_space
    if sum(prod(part.shape) for _, part in arrays_of(space)) > MAX_FEATURES:
        require(
            not roster.has_state,
            f"The env's state is more than the {MAX_FEATURES:,} numbers that a mixer or a critic can read. Give "
            "--no_env_state, or use mappo, whose critic reads images.",
        )
        space = Dict(alive=space["alive"])
    return Spaces(space, roster.groups[0].spaces.action).with_options(SpaceOptions("table"))
