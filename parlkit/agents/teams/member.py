"""One agent of a team, as a policy of its own observation alone."""

from typing import Any

import numpy as np
import paddle

from parlkit.agents.model_agent import ModelAgent
from parlkit.envs import Spaces
from parlkit.envs.teams.adapter import blank
from parlkit.tree import leaves, map_tree


class Member:
    """It has what an export needs of an agent. `shared` is its group's, which is also told who acts.

    Whatever else that agent's observation has is for a critic, and is left blank.
    """

    def __init__(self, name: str, shared: ModelAgent, index: int, algorithm: Any) -> None:
        space: Any = shared.spaces.observation
        self.name, self.shared, self.alg, self.encoder = name, shared, algorithm, shared.encoder
        self.spaces = Spaces(space["obs"], shared.spaces.action).with_options(shared.spaces.options)
        self._state_size, self.reset_greedy = shared._state_size, shared.reset_greedy
        self._rest = {key: np.int64(index) if key == "who" else blank(space[key]) for key in space if key != "obs"}

    @property
    def masked(self) -> bool:
        return self.shared.masked

    def act(self, observations: Any, explore: bool = False, mask: np.ndarray | None = None) -> Any:
        count = len(leaves(observations)[0])
        rest = map_tree(lambda value: np.repeat(np.asarray(value)[None], count, axis=0), self._rest)
        return self.shared.act({"obs": observations, **rest}, explore, mask)

    def policy_in_paddle(self, inputs: dict[str, paddle.Tensor]) -> paddle.Tensor:
        return self._step_in_paddle(inputs)[0]

    def _step_in_paddle(self, inputs: dict[str, paddle.Tensor]) -> tuple[paddle.Tensor, paddle.Tensor | None]:
        given = {name.replace("obs", "obs.obs", 1): tensor for name, tensor in inputs.items()}
        first = self.spaces.observations.leaves[0]
        column = inputs[first.name].astype("float32").reshape([-1, int(np.prod(first.space.shape))])[:, :1]
        rest = map_tree(lambda value: np.asarray(value, np.float32)[None], self._rest)
        for leaf in [leaf for leaf in self.shared.spaces.observations.leaves if leaf.name not in given]:
            constant = paddle.assign(leaf.read(rest).reshape(1, -1))
            given[leaf.name] = (paddle.zeros_like(column) + constant).reshape([-1, *leaf.space.shape])
        return self.shared._step_in_paddle(given)
