"""The agent for PPO, A2C and any other `OnPolicyLearner`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from parlkit.agents.model_agent import ModelAgent
from parlkit.agents.policy.checks import check_finite
from parlkit.agents.policy.exploration import EpsilonGreedy
from parlkit.agents.policy.heads import QPolicy, StochasticPolicy
from parlkit.agents.policy.player import Choice
from parlkit.agents.policy.preprocessor import Normalization
from parlkit.agents.policy.shape_checks import check_algorithm, probe, probe_policy_and_value
from parlkit.algorithms import OnPolicyLearner, QLearner
from parlkit.data import Rollout, State, Step
from parlkit.datasets import lazy
from parlkit.envs import Spaces
from parlkit.envs.spaces.actions import flattened
from parlkit.errors import UsageError, require
from parlkit.replay import RolloutBuffer
from parlkit.tree import take

_NO_MEMORY = "This agent has no memory. Build it with memory=RolloutBuffer(...)."
_OTHER_ACTIONS = (
    "An on-policy agent learns only from the actions that it has just drawn, and this step has others. Call sample, or "
    "act with explore=True, before each observe. Make any change to the actions in an env wrapper."
)


class OnPolicyAgent(ModelAgent):
    """The agent for on-policy algorithms, in any action space. It explores by sampling its policy.

    `observe` takes the step that followed its latest `act` or `sample`. Call `update` once `memory.room` is 0, before
    it acts again: a step that an earlier policy chose is not learned from. The normaliser moves only after an update.

    Args:
        algorithm: an `OnPolicyLearner`, such as `PPO`, or anything with its methods. With `exploration` it is instead a
            `QLearner` whose `update` takes a `Rollout`.
        memory: the rollout buffer. With none, the agent can act but not learn.
        exploration: if given, the agent acts epsilon-greedily on Q-values, and draws from no distribution.
        warmup: the rollouts that begin within so many steps only set the normaliser.
        stochastic: whether `predict` and an export sample the policy, as a game of hidden information needs.
        seed: the random seed of its actions.
    """

    on_policy = True
    _waits_for_values = False

    def __init__(
        self,
        algorithm: OnPolicyLearner | QLearner,
        spaces: Spaces,
        *,
        memory: RolloutBuffer | None = None,
        exploration: EpsilonGreedy | None = None,
        warmup: int = 1,
        normalize: str | Normalization = "auto",
        normalize_values: bool | None = False,
        stochastic: bool = False,
        seed: int | None = None,
    ) -> None:
        require(memory is None or hasattr(memory, "rollout"), "An OnPolicyAgent's memory is a RolloutBuffer.")
        policy = _policy_for(algorithm, spaces, exploration, normalize, np.random.default_rng(seed), memory is not None)
        super().__init__(algorithm, policy, memory, normalize_values)
        if stochastic:
            require(spaces.discrete and not exploration, "--stochastic is for a policy over one Discrete action.")
            policy.sampler = policy.rng.spawn(1)[0]
        self.warmup, self._rollouts = warmup, 0
        self._outdated: Choice | None = None  # one that was made before the last update

    def annotate(self, step: Step) -> Step:
        if "rollouts" in step.extras:
            return step
        if not len(step.env):
            self.player.follow(step)
            return step
        latest, nesting, envs = self.player.latest, self.spaces.actions.nesting, step.env.tolist()
        sent = [] if latest is None else flattened(latest.actions, nesting).tolist()
        if (
            latest is None
            or max(envs) >= len(sent)
            or [sent[env] for env in envs] != flattened(step.action, nesting).tolist()
        ):
            raise UsageError(_OTHER_ACTIONS)
        own = latest.extras if envs == list(range(len(sent))) else take(latest.extras, step.env)
        rollouts = np.array([self._rollouts - (latest is self._outdated)] * len(envs))
        step = step._replace(extras=step.extras | own | {"rollouts": rollouts})
        if not self.player.remembers:
            self.player.follow(step)
        return super().annotate(step)

    def observe(self, step: Step) -> None:
        if self.memory is None:
            raise UsageError(_NO_MEMORY)
        if not len(step.env):
            self.player.follow(step)
            return
        layout = self.spaces.observations
        obs, next_obs = layout.pack(step.obs), layout.pack(step.next_obs)
        check_finite(layout, self.steps, obs, step.reward, next_obs)
        step = self.annotate(self._with_masks(step))
        obs, next_obs, extras = self._as_stored(step, obs, next_obs, live=True)
        if extras["rollouts"][0] == self._rollouts:
            action = extras["drawn"] if "drawn" in extras else self.spaces.actions.from_env(step.action)[:, None]
            self._add(Step(obs, action, step.reward, next_obs, *step[4:-1], extras))
        self.steps += len(step.env)
        if not self.policy.masked and self.spaces._restricts(step.obs, step.mask):
            self.policy.masked = True
        if self.policy.exploration:
            for env in step.env[step.terminated | step.truncated].tolist():
                self.policy.exploration.end_episode(env)

    def update(self) -> Any:
        """Learn from the rollout in the memory and empty it. It returns the statistics, or None in the warm-up."""
        if self.memory is None:
            raise UsageError(_NO_MEMORY)
        require(len(self.memory) > 1, "There is no rollout to learn from. Act and observe until memory.room is 0.")
        rollout, stats = self.memory.rollout(self.alg.gamma), None
        if self._rollouts * self.memory.capacity >= self.warmup:
            obs, last_obs = self._encoded(rollout.obs), self._encoded(rollout.last_obs)
            stats = self._learn(self._priced(rollout._replace(obs=obs, last_obs=last_obs)))
            self.updates += 1
        for rows in lazy.pieces(rollout.obs) if isinstance(rollout.obs, lazy.Lazy) else [slice(None)]:
            self.encoder.observe(rollout.obs[rows, -self.spaces.observations.shape[0] :])  # each stack's newest frame
            self.encoder.flush()
        self.memory.clear()
        self._rollouts, self._outdated = self._rollouts + 1, self.player.latest
        return stats

    def get_policy(self) -> State:
        return super().get_policy() | {"rollouts": self._rollouts}

    def set_policy(self, policy: State) -> None:
        super().set_policy(policy)
        self._rollouts = policy.get("rollouts", self._rollouts)

    @contextmanager
    def _drawing_from(self, rng: np.random.Generator) -> Iterator[None]:
        kept, self.policy.sampler = self.policy.sampler, self.policy.sampler and rng
        try:
            yield
        finally:
            self.policy.sampler = kept

    def _as_its_latest(self, step: Step) -> Step:
        return step._replace(extras=step.extras | {"rollouts": np.full(len(step.env), self._rollouts)})

    def _learn(self, rollout: Rollout) -> Any:
        """A policy that came from another run waits for one update, in which its values are fitted."""
        if self.updates or not self._waits_for_values:
            return self.alg.update(rollout)
        of_the_values, before = self.alg._value_parameters(rollout), self.get_weights()
        stats, after = self.alg.update(rollout), self.get_weights()
        self.set_weights(before | {name: after[name] for name in of_the_values})
        return stats

    def _encoded(self, obs: Any) -> Any:
        """A large team's observations are put together only as each minibatch is drawn."""
        if not len(obs):
            return obs
        return lazy.converted(obs, self.encoder) if isinstance(obs, lazy.Lazy) else self.encoder(obs)

    def _under_own_names(self, weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """A Q network's or a discrete clone's outputs serve as logits."""
        own = self.get_weights()
        named = {f"actor.{name}" if f"actor.{name}" in own else name: array for name, array in weights.items()}
        lacking = [name for name in own if name.startswith("actor.") and name not in named]
        require(not lacking, f"--init_from has no weights for {lacking[:1]}. Use that run's Model and its settings.")
        return named

    def _take_value_units(self, policy: State, weights: Iterable[str]) -> None:
        if "rollouts" in policy:  # another kind of agent has no state values
            super()._take_value_units(policy, weights)


def _policy_for(
    algorithm: Any,
    spaces: Spaces,
    exploration: EpsilonGreedy | None,
    normalize: str | Normalization,
    rng: np.random.Generator,
    learns: bool,
) -> QPolicy | StochasticPolicy:
    if exploration:
        needs = ("model", "gamma", "act", "q_values", "output_shape", "update")
        check_algorithm(algorithm, needs, "With an exploration, an OnPolicyAgent takes a QLearner")
        probe(algorithm.model, "forward", spaces, [algorithm.output_shape(spaces.discrete_actions().size)])
        return QPolicy(algorithm, spaces, exploration, normalize, rng)
    needs = ("model", "gamma", "choices", "act", "action", "draw", "update")  # type: ignore[assignment]
    check_algorithm(algorithm, needs, "An OnPolicyAgent takes an OnPolicyLearner")
    require(
        algorithm.choices == spaces.choices or (algorithm.choices is None and len(spaces.choices) <= 1),
        f"These actions hold choices among {spaces.choices}. Give the algorithm choices=spaces.choices.",
    )
    probe_policy_and_value(algorithm.model, spaces, learns)
    return StochasticPolicy(algorithm, spaces, normalize, rng)
