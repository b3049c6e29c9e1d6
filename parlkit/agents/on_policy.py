"""The agent for PPO, A2C and any other `OnPolicyLearner`."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import paddle

from parlkit.agents.model_agent import ModelAgent
from parlkit.agents.policy.checks import check_finite
from parlkit.agents.policy.exported_actions import box_in_paddle, discrete_in_paddle, factored_in_paddle
from parlkit.agents.policy.preprocessor import Normalization
from parlkit.agents.policy.shape_checks import check_algorithm, probe_policy_and_value
from parlkit.algorithms import OnPolicyLearner
from parlkit.data import State, Step
from parlkit.envs import Spaces
from parlkit.envs.spaces.actions import BoxActions, DiscreteActions, flattened
from parlkit.errors import UsageError, require
from parlkit.replay import RolloutBuffer

_NEEDS = ("model", "gamma", "choices", "act", "action", "draw", "update")
_NO_MEMORY = "This agent has no memory. Build it with memory=RolloutBuffer(...)."


class _Drawn(NamedTuple):
    """What `observe` needs to know of the latest actions, with a row for each env."""

    action: np.ndarray  # in the network's units, unclipped
    log_prob: np.ndarray
    sent: np.ndarray  # in the env's units
    rollouts: int  # how many had ended


class OnPolicyAgent(ModelAgent):
    """The agent for on-policy algorithms, in any action space. It explores by sampling its policy.

    `observe` takes the step that followed its latest `act` or `sample`. Call `update` once `memory.room` is 0, before
    it acts again: a step that an earlier policy chose is not learned from. The normaliser moves only after an update.

    Args:
        algorithm: an `OnPolicyLearner`, such as `PPO`, or anything with its methods.
        spaces: the env's spaces.
        memory: the rollout buffer. With none, the agent can act but not learn.
        warmup: the rollouts that begin within so many steps only set the normaliser.
        normalize: `auto`, `none`, `bounds`, `running`, `robust` or a `Normalization`, which is saved with the
            policy.
        normalize_values: whether values are normalised by the algorithm's `popart`. None does so
            unless it has a `loss` of your own.
        seed: the random seed of its actions.
    """

    on_policy = True

    def __init__(
        self,
        algorithm: OnPolicyLearner,
        spaces: Spaces,
        *,
        memory: RolloutBuffer | None = None,
        warmup: int = 1,
        normalize: str | Normalization = "auto",
        normalize_values: bool | None = False,
        seed: int | None = None,
    ) -> None:
        check_algorithm(algorithm, _NEEDS, "An OnPolicyAgent takes an OnPolicyLearner")
        require(memory is None or hasattr(memory, "rollout"), "An OnPolicyAgent's memory is a RolloutBuffer.")
        require(
            algorithm.choices == spaces.choices or (algorithm.choices is None and len(spaces.choices) <= 1),
            f"These actions hold choices among {spaces.choices}. Give the algorithm choices=spaces.choices.",
        )
        probe_policy_and_value(algorithm.model, spaces, learns=memory is not None)
        super().__init__(algorithm, spaces, memory, normalize, seed, normalize_values)
        self.warmup, self._rollouts = warmup, 0
        self._logits, self._means = sum(spaces.choices), spaces.act_dim - sum(spaces.choices)
        self._firsts = np.cumsum([0, *spaces.choices])[:-1]
        self._drawn: _Drawn | None = None

    def observe(self, step: Step) -> None:
        if self.memory is None:
            raise UsageError(_NO_MEMORY)
        action, log_prob, rollouts = self._recalled(step)
        self._drawn = None
        self._observing()
        if not len(step.env):
            return
        step, pack = self._with_masks(step), self.spaces.observations.pack
        obs, next_obs = pack(step.obs), pack(step.next_obs)
        check_finite(self.spaces.observations, self.steps, obs, step.reward, next_obs)
        if self._frames > 1:
            ended = (step.terminated | step.truncated).tolist()
            obs, next_obs = self._history.transitions(step.env.tolist(), obs, next_obs, ended)
        states = [self._states.around(step, obs)] if self._states else []
        if rollouts == self._rollouts:
            self.memory.add(Step(obs, action, step.reward, next_obs, *step[4:]), log_prob, *states)
        self.steps += len(step.env)
        self.masked = self.masked or step.mask is not None

    def intents(self, step: Step) -> Any:
        return *self._recalled(step), super().intents(step)

    def assume(self, step: Step, intents: Any) -> None:
        action, log_prob, rollouts, states = intents
        super().assume(step, states)
        rows = np.zeros(step.env.max(initial=0) + 1, np.intp)
        rows[step.env] = np.arange(len(step.env))
        self._drawn = _Drawn(action[rows], log_prob[rows], step.action[rows], rollouts) if len(action) else None

    def update(self) -> Any:
        """Learn from the rollout in the memory and empty it. It returns the statistics, or None in the warm-up."""
        if self.memory is None:
            raise UsageError(_NO_MEMORY)
        require(len(self.memory) > 1, "There is no rollout to learn from. Act and observe until memory.room is 0.")
        rollout, stats = self.memory.rollout(self.alg.gamma), None
        if self._rollouts * self.memory.capacity >= self.warmup:
            last_obs = self.encoder(rollout.last_obs) if len(rollout.last_obs) else rollout.last_obs
            stats = self.alg.update(rollout._replace(obs=self.encoder(rollout.obs), last_obs=last_obs))
            self.updates += 1
        self.encoder.observe(rollout.obs[:, -self.spaces.observations.shape[0] :])  # the newest frame of each stack
        self.encoder.flush()
        self.memory.clear()
        self._rollouts += 1
        return stats

    def update_many(self, count: int) -> list[Any]:
        """Take the update if `count` is not 0, and return its statistics in a list, which in the warm-up is empty.

        Args:
            count: what `run.updates_due()` gave.
        """
        return [stats] if count and (stats := self.update()) is not None else []

    def get_policy(self) -> State:
        return super().get_policy() | {"rollouts": self._rollouts}

    def set_policy(self, policy: State) -> None:
        super().set_policy(policy)
        self._rollouts = policy.get("rollouts", self._rollouts)

    def _env_actions(self, packed: Any, explore: bool, mask: np.ndarray | None) -> Any:
        features = self._encoded(packed)
        mask, size = mask if mask is None else self._checked(mask, len(packed)), len(packed)
        if explore:
            gumbel = self.rng.gumbel(size=(size, self._logits)).astype(np.float32) if self._logits else None
            normal = self.rng.standard_normal((size, self._means), np.float32) if self._means else None
            action, log_prob = self.alg.draw(features, mask, gumbel, normal)
            sent = self._to_env(action)
            self._drawn = _Drawn(action, log_prob, np.array(flattened(sent, self._nesting)), self._rollouts)
            return sent
        return self._to_env(self.alg.act(features, mask))

    def _recalled(self, step: Step) -> tuple[np.ndarray, np.ndarray, int]:
        """The unclipped actions of a step, their log-probabilities, and the rollout that they were drawn for."""
        drawn = self._drawn
        if not len(step.env):
            return step.reward, step.reward, self._rollouts
        envs = step.env.tolist()
        if drawn is not None and max(envs) < len(drawn.sent):
            rows = slice(len(envs)) if envs == list(range(len(envs))) else step.env
            if drawn.sent[rows].tolist() == flattened(step.action, self._nesting).tolist():
                return drawn.action[rows], drawn.log_prob[rows], drawn.rollouts
        raise UsageError(
            "An on-policy agent learns only from the actions that it has just drawn, and this step has others. Call "
            "sample, or act with explore=True, before each observe. Make any change to the actions in an env wrapper."
        )

    def _checked(self, mask: Any, size: int) -> np.ndarray:
        require(self._logits, "Action masks apply to discrete actions only. Leave the mask out.")
        mask = np.asarray(mask, bool)
        require(mask.shape == (size, self._logits), "Give one action mask for each observation.")
        allowed = np.logical_or.reduceat(mask, self._firsts, axis=1).all()
        require(allowed, "The action mask allows no value of some choice. Allow one, or end the episode.")
        return mask

    def _to_env(self, action: np.ndarray) -> Any:
        flat = self.spaces.actions.to_env(action[:, 0].astype(np.intp) if self.spaces.discrete else action)
        return self._nesting.nested(flat) if self._nesting else flat

    def _decide(self, features: paddle.Tensor, mask: paddle.Tensor | None = None) -> paddle.Tensor:
        action, layout = self.alg.action(features, mask), self.spaces.actions
        if isinstance(layout, DiscreteActions):
            return discrete_in_paddle(layout, action.reshape([-1]).astype("int64"))
        return box_in_paddle(layout, action) if isinstance(layout, BoxActions) else factored_in_paddle(layout, action)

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
