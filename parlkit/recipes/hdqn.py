"""h-DQN's settings, presets and wiring."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from parlkit import agents, algorithms, replay, user_code
from parlkit.errors import UsageError, require
from parlkit.notices import inform
from parlkit.recipes.base.online import LOGGED_DATA, SELF_PLAY
from parlkit.recipes.base.recipe import Needs, Preset, setting
from parlkit.recipes.dqn import DQNSettings
from parlkit.recipes.groups.exploration import EPSILON_DECAY
from parlkit.recipes.presets.common import IMAGES
from parlkit.recipes.presets.discrete import PLAIN
from parlkit.settings.base import changed
from parlkit.settings.fields import LearningRate

if TYPE_CHECKING:
    from parlkit.data import State
    from parlkit.envs import EnvSource, Spaces, Subgoals

_HINDSIGHT = ("her", "her_ratio", "goal_threshold", "balance", "practice", "moved_weight", "moved_distance")
_STARTS = (*LOGGED_DATA, "init_from", "controller", "anchor")
_RECURRENCE = ("recurrent", "recurrent_size", "last_action", "sequence_length", "burn_in")
_HIERARCHY: Preset = {"update_every": 8, "updates_per_round": 4, "search": False, "epsilon_end": 0.05}
_CHAIN: Preset = _HIERARCHY | {"steps": 12_000, "eval_every": 2_000, "eval_episodes": 200, "final_episodes": 2_000}
_KEY_DOOR: Preset = _HIERARCHY | {"steps": 30_000, "eval_every": 3_000, "eval_episodes": 20}
# The common tutorial's choices, with the paper's single discount for an option.
_REFERENCE: Preset = PLAIN | {
    "env": "parlkit/StochasticChain-v0",
    "discount_steps": False,
    "other_subgoals": 0,
    "controller_gamma": 0.99,
    "clip_value": 1.0,
    "epsilon_schedule": "exponential",
    "epsilon_end": 0.1,
}


class HDQNSettings(DQNSettings):
    """h-DQN.

    Each of its two levels is made as a DQN is, by `make_model`, `make_algorithm` and `make_exploration`.
    """

    algorithm, _stacks_frames = "hdqn", False
    presets = {
        "default": _HIERARCHY,
        "reference": _REFERENCE,
        "image": _HIERARCHY | IMAGES | {"updates_per_round": 1, "other_subgoals": 0, "meta_mem_size": 5_000},
        "parlkit/StochasticChain-v0": _CHAIN,
        "parlkit/StochasticChain20-v0": _CHAIN,
        "parlkit/KeyDoor-v0": _KEY_DOOR,
    }
    omits = {
        "bins": "Its two learners have scalar values.",
        **dict.fromkeys(_HINDSIGHT, "h-DQN has no hindsight replay. Use --subgoals."),
        **dict.fromkeys(_RECURRENCE, "h-DQN has no recurrent networks. Use dqn."),
        **dict.fromkeys(_STARTS, "Its two levels can start from no log, controller or other run."),
        **dict.fromkeys(SELF_PLAY, "It plays no turn-based games. Use dqn."),
        "pick_from": "Its controller has a fixed list of actions. Use dqn.",
        "terminal_time_limits": "Both of its levels bootstrap at a time limit.",
    }

    env: str = "parlkit/KeyDoor-v0"
    n_step: int = 1
    dueling: bool = False

    subgoals: str | None = setting(None, "your own Subgoals, as module:NAME or file.py:NAME", fixed=True, code=True)
    subgoal_features: tuple[int, ...] = setting(
        (), "take the cells of a grid over these observation features as the subgoals", ge=0, fixed=True
    )
    subgoal_bins: int = setting(
        4,
        "slices of each bounded feature, for --subgoal_features and for the default subgoals",
        ge=2,
        le=1_000,
        fixed=True,
        needs=Needs("on subgoals that you or the env give"),
    )
    option_steps: int = setting(50, "env steps after which the controller gives a subgoal up", ge=1, fixed=True)
    other_subgoals: int = setting(3, "the controller also learns each step for this many other subgoals", ge=0, le=999)
    failing_epsilon: float = setting(
        0.0, "the controller's epsilon is at least this times its subgoal's recent failure rate", ge=0, le=1
    )
    controller_gamma: float = setting(0.9, "the controller's discount; --gamma is the meta-controller's", ge=0, le=1)
    discount_steps: bool = setting(True, "discount an option of k steps by gamma^k, and not by gamma", fixed=True)
    meta_model: str | None = setting(
        None, "the meta-controller's Model; --model is the controller's", fixed=True, code=True
    )
    meta_lr: LearningRate | None = setting(None, "the meta-controller's learning rate; none is --lr", gt=0, le=1)
    meta_every: int = setting(1, "the controller's gradient updates for each one of the meta-controller's", ge=1)
    meta_mem_size: int = setting(20_000, "options that the meta-controller's memory holds", ge=1, fixed=True)
    meta_epsilon_end: float = setting(
        0.1, "the probability of a random subgoal after its decay", ge=0, le=1, needs=EPSILON_DECAY
    )
    meta_epsilon_steps: int | None = setting(
        None, "env steps of the meta-controller's decay; none is --epsilon_steps", ge=1, needs=EPSILON_DECAY
    )

    def _check(self) -> None:
        super()._check()
        require(not (self.subgoals and self.subgoal_features), "Give --subgoals or --subgoal_features, not both.")
        require(self.batch_size <= self.meta_mem_size, "--batch_size is more than --meta_mem_size. Raise the latter.")

    def level_settings(self) -> tuple[HDQNSettings, HDQNSettings]:
        """The meta-controller's settings and the controller's, each as if it were a DQN on its own."""
        meta = changed(
            self,
            model=self.meta_model,
            model_kwargs=self.model_kwargs if self.meta_model or not self.model else {},
            lr=self.meta_lr or self.lr,
            n_step=1,
            mem_size=self.meta_mem_size,
            epsilon_end=self.meta_epsilon_end,
            epsilon_steps=self.meta_epsilon_steps or self.epsilon_steps,
            hold_exponent=None,
            search=False,
        )
        own = self.model_kwargs if self.model or not self.meta_model else {}  # ours beside the user's takes none
        return meta, changed(self, gamma=self.controller_gamma, model_kwargs=own)

    def make_subgoals(self, source: EnvSource, own: Subgoals | None = None) -> Subgoals:
        """The first there is of: those that the settings name, `own`, the env's attribute, and a default.

        Args:
            own: a script's own subgoals, for when no flag names any.
        """
        from gymnasium.spaces import Discrete

        from parlkit.envs import Regions, Subgoals

        space = source.spaces.observation
        if self.subgoals:
            chosen, origin = self.code_of("subgoals"), "your own" if self.subgoals[0] == "<" else self.subgoals
        elif features := self.subgoal_features:
            chosen, origin = Regions.grid(space, features, self.subgoal_bins), "a grid over the chosen features"
        elif own is not None:
            chosen, origin = own, "your own"
        elif isinstance(offered := source.attribute("subgoals"), Subgoals):
            chosen, origin = offered, "the env's own"
        else:
            kind = "each state" if isinstance(space, Discrete) else "slices of each feature"
            chosen, origin = Regions.slices(space, self.subgoal_bins), f"by default, {kind}; --subgoals gives your own"
        inform(f"Using {_checked(chosen)} ({origin}).")
        return chosen

    def make_memory(self, source: EnvSource) -> replay.ReplayMemory:
        """One level's memory. Its observations include the subgoal, so frames don't overlap as the env's do."""
        return self._plain_memory(source.spaces)

    def new_agent(self, source: EnvSource) -> agents.HierarchicalAgent:
        subgoals = self.make_subgoals(source)
        return self._agent(source.spaces, subgoals, [level.make_memory(source) for level in self.level_settings()])

    def saved_agent(self, spaces: Spaces, policy: State) -> agents.HierarchicalAgent:
        from parlkit.envs import Regions

        if self.subgoals and not isinstance(self.subgoals, user_code.Withheld):
            return self._agent(spaces, _checked(self.code_of("subgoals")), [None, None])
        require(
            "regions" in policy["subgoals"],
            f"{user_code.never_imported('subgoals', 'a function')} Pass subgoals=, or name them with --subgoals.",
        )
        return self._agent(spaces, Regions.from_state(spaces.observation, policy["subgoals"]), [None, None])

    def _agent(
        self, spaces: Spaces, subgoals: Subgoals, memories: Sequence[replay.ReplayMemory | None]
    ) -> agents.HierarchicalAgent:
        above, below = self.level_settings()
        meta, controller = (
            level._learner(own)
            for level, own in zip((above, below), agents.HierarchicalAgent.level_spaces(spaces, subgoals), strict=True)
        )
        return agents.HierarchicalAgent(
            algorithms.HDQN(meta, controller, discount_steps=self.discount_steps),
            spaces,
            subgoals,
            meta_memory=memories[0],
            memory=memories[1],
            meta_exploration=above.make_exploration(),
            exploration=below.make_exploration(),
            option_steps=self.option_steps,
            other_subgoals=self.other_subgoals,
            failing_epsilon=self.failing_epsilon,
            meta_every=self.meta_every,
            sync_every=self.sync_every,
            **self.agent_options(),
        )


def _checked(found: object) -> Subgoals:
    from parlkit.envs import Subgoals

    if not isinstance(found, Subgoals):
        raise UsageError(f"Subgoals must be a parlkit.envs.Subgoals(names, reached), not {found!r}.")
    return found
