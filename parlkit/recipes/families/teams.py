"""What the recipes for several agents share."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, TypeVar

import parlkit
from parlkit.notices import inform
from parlkit.recipes.base.online import LOGGED_DATA, OnlineRecipe
from parlkit.recipes.base.recipe import Needs, setting
from parlkit.settings.base import changed
from parlkit.settings.loops import SETS

if TYPE_CHECKING:
    from parlkit.agents.env_agent import EnvAgent
    from parlkit.data import State
    from parlkit.envs import EnvSource, Roster, Spaces

Team = TypeVar("Team", bound="TeamRecipe")
SHARED_REWARD = (
    "each agent learns from the team's mean reward, even after it has left; none does so while all are paid alike"
)
_ACTORS = ("actors", "ray_address", "actor_batch", "publish_every")
_STATE = Needs("without a critic or a mixer of the whole team", lambda run: run.agent._reads_state)
_ALIKE = Needs("when no two agents are alike", lambda run: _has_like_agents(run.agent.spaces))


class TeamRecipe(OnlineRecipe):
    """Several agents.

    This is the base of a recipe for a PettingZoo parallel env. A subclass writes `make_team`. Its `make_model` is
    called for each group of agents, with that group's spaces.
    """

    algorithm, _factors_actions, _several_agents = "custom", True, True
    _head_for_each_choice: ClassVar[bool] = False  # in an agent's own actions
    omits = {
        **dict.fromkeys(_ACTORS, "For more envs, use --num_envs and --subprocesses."),
        **dict.fromkeys([*LOGGED_DATA, "init_from"], "A team can start from no log and from no other run."),
        **dict.fromkeys(["wrappers", "frame_stack"], "Wrap a PettingZoo env in its factory."),
        **dict.fromkeys(["limit", "episode_limit"], "Limits are for a single agent."),
        **dict.fromkeys(SETS, "Sets and graphs are for a single agent."),
        **dict.fromkeys(["past_opponents", "random_opening"], "That is for turn-based games."),
        "goal_offset": "It is for an env with one agent.",
    }

    env: str = "mpe2.simple_spread_v4:parallel_env"
    steps: int = 1_000_000
    eval_every: int = 50_000
    eval_episodes: int = 20
    log_every: int = 5_000

    share_weights: bool = setting(
        True, "agents with the same spaces, and names that differ by a number, share a policy", fixed=True, needs=_ALIKE
    )
    env_state: bool = setting(
        True, "critics and the mixer see env.state(); false gives them all the observations", fixed=True, needs=_STATE
    )

    def make_roster(self, spaces: Spaces) -> Roster:
        """The groups of agents that share a policy."""
        options = spaces.options._replace(layout="parts", drop_keys=())
        options = options._replace(round_actions=self._rounds_actions, factored=self._head_for_each_choice)
        return parlkit.envs.Roster(spaces, self.share_weights, options, self.env_state)

    def group_settings(self: Team, index: int) -> Team:
        """These settings with a seed for one group, so that its weights and its draws are its own.

        Args:
            index: the group's index in the roster.
        """
        return changed(self, seed=(self.seed + 1_000_003 * index) % 2**32)

    def make_team(self, roster: Roster, source: EnvSource | None) -> EnvAgent:
        """The agent for the whole team, with its Models, its Algorithm and its memory.

        Args:
            roster: what `make_roster` gave.
            source: the envs, or None for a team that only acts, and so has no memory.
        """
        raise self._lacks("make_team")

    def new_agent(self, source: EnvSource) -> EnvAgent:
        roster = self.make_roster(source.spaces)
        state = f"The env has {'a' if roster.has_state else 'no'} global state"
        inform(f"Training {roster}. {state if self.env_state else 'Any global state is ignored'}.")
        return self.make_team(roster, source)

    def saved_agent(self, spaces: Spaces, policy: State) -> EnvAgent:
        return self.make_team(self.make_roster(spaces), None)


def _has_like_agents(spaces: Spaces) -> bool:
    return any(len(group) > 1 for group in parlkit.envs.Roster(spaces).groups)
