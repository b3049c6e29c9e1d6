"""One agent of a team, as a policy of its own observation alone. It is what an export writes."""

from typing import Any

import numpy as np
import paddle

from parlkit.agents.policy.network import NetworkPolicy
from parlkit.agents.policy.player import Player
from parlkit.agents.policy.policy import Carry
from parlkit.algorithms import Algorithm
from parlkit.data import Extras
from parlkit.envs import Spaces
from parlkit.envs.spaces.seats import blank
from parlkit.tree import leaves, map_tree


class Member:
    """`shared` is its group's policy, which is also told who acts. Its inputs for a critic stay blank."""

    sampler, input_names, takes_any_size = None, (), False

    def __init__(self, name: str, shared: NetworkPolicy, index: int, algorithm: Algorithm) -> None:
        space: Any = shared.spaces.observation
        self.name, self.shared, self.alg = name, shared, algorithm
        self.encoder, self.masked, self.state_size = shared.encoder, shared.masked, shared.state_size
        self.spaces = Spaces(space["obs"], shared.spaces.action).with_options(shared.spaces.options)
        self._rest = {key: np.int64(index) if key == "who" else blank(space[key]) for key in space if key != "obs"}
        self.policy, self.player = self, Player(self)
        self.act = self.player.act

    def initial(self, count: int) -> Carry:
        return self.shared.initial(count)

    def choose(self, observations: Any, carry: Carry, mask: np.ndarray | None, explore: bool) -> tuple[Any, Extras]:
        return self.shared.choose(self._whole(observations), carry, mask, explore)

    def advance(self, observations: Any, carry: Carry, actions: Any, extras: Extras) -> Carry:
        return self.shared.advance(self._whole(observations), carry, actions, extras)

    def in_paddle(self, inputs: dict[str, paddle.Tensor], any_size: bool = False) -> tuple[Any, Any]:
        given = {name.replace("obs", "obs.obs", 1): tensor for name, tensor in inputs.items()}
        first = self.spaces.observations.leaves[0]
        column = inputs[first.name].astype("float32").reshape([-1, int(np.prod(first.space.shape))])[:, :1]
        rest = map_tree(lambda value: np.asarray(value, np.float32)[None], self._rest)
        for leaf in [leaf for leaf in self.shared.spaces.observations.leaves if leaf.name not in given]:
            constant = paddle.assign(leaf.read(rest).reshape(1, -1))
            given[leaf.name] = (paddle.zeros_like(column) + constant).reshape([-1, *leaf.space.shape])
        return self.shared.in_paddle(given)

    def _whole(self, observations: Any) -> dict[str, Any]:
        count = len(leaves(observations)[0])
        rest = map_tree(lambda value: np.repeat(np.asarray(value)[None], count, axis=0), self._rest)
        return {"obs": observations, **rest}
