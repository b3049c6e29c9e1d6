"""The two ways in which a network remembers its episode: a stack of frames, and a recurrent state.

Both work on packed observations, and have the same in Paddle operations for an export, whose carry is one `state`.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import paddle

from parlkit.agents.policy.exported_actions import features_in_paddle
from parlkit.data import Column, Extras, History, State
from parlkit.engine import Engine
from parlkit.engine.tensors import inference
from parlkit.envs import Spaces
from parlkit.errors import require
from parlkit.models import Model
from parlkit.models.recurrent import cell_states, last_action_size, lay_out_state

Decide = Callable[[Any], paddle.Tensor]
Frames = tuple[np.ndarray, np.ndarray]  # whether each episode has begun, and all of its next stack but the newest


class FrameStack:
    """Observations are joined along their first axis, oldest first. An episode's first one fills the stack."""

    reads_actions = False

    def __init__(self, spaces: Spaces, encoder: Any) -> None:
        self._count, self._layout, self._encoder = spaces.options.frame_stack, spaces.observations, encoder
        self._width = math.prod(self._layout.feature_shape)
        self.size = 1 + (self._count - 1) * self._width  # an export's state is a 1, and the frames before
        self.columns: dict[str, Column] = {}

    def initial(self, count: int) -> Frames:
        first, *rest = self._layout.shape
        return np.zeros(count, bool), np.zeros((count, (self._count - 1) * first, *rest), self._layout.dtype)

    def inputs(self, packed: np.ndarray, carry: Frames) -> np.ndarray:
        begun, before = carry
        stacks = np.concatenate([before, packed], axis=1)
        if False in begun.tolist():
            stacks[~begun] = np.concatenate([packed[~begun]] * self._count, axis=1)
        return stacks

    def encoded(self, stacks: np.ndarray) -> np.ndarray:
        return self._encoder(stacks)

    def advance(self, packed: np.ndarray, carry: Frames, actions: Any) -> Frames:
        return np.ones(len(packed), bool), self.inputs(packed, carry)[:, packed.shape[1] :]

    def stored(self, obs: np.ndarray, next_obs: np.ndarray, before: Frames, after: Frames) -> tuple[Any, Any, Extras]:
        return self.inputs(obs, before), self.inputs(next_obs, after), {}

    def in_paddle(self, features: paddle.Tensor, state: paddle.Tensor, decide: Decide) -> tuple[Any, Any]:
        begun, before = state[:, :1], state[:, 1:]
        first = paddle.concat([features] * (self._count - 1), axis=1)
        stacks = paddle.concat([begun * before + (1 - begun) * first, features], axis=1)
        next_state = paddle.concat([begun * 0 + 1, stacks[:, self._width :]], axis=1)
        return decide(stacks.reshape([-1, *self._encoder.shape])), next_state

    def saved(self, carry: Frames) -> State:
        return {"history": {"before": [[env, carry[1][env]] for env in np.flatnonzero(carry[0]).tolist()]}}

    def restored(self, state: State) -> Frames:
        rows = dict(state["history"]["before"])
        begun, before = self.initial(max(rows, default=-1) + 1)
        for env, frames in rows.items():
            begun[env], before[env] = True, frames
        return begun, before


class RecurrentState:
    """The states of a Model's cells, and then any last action. A memory keeps it beside each observation."""

    def __init__(self, spaces: Spaces, encoder: Any, model: Model, engine: Engine) -> None:
        require(spaces.options.frame_stack == 1, "A recurrent network takes single frames. Leave out --frame_stack.")
        require(
            last_action_size(model) in (0, spaces.act_dim),
            f"The last_action of a Recurrent layer must be act_dim, which is {spaces.act_dim}, or 0.",
        )
        self._spaces, self._encoder, self._model = spaces, encoder, model
        self.size, self.reads_actions = lay_out_state(model), last_action_size(model) > 0
        self.columns = {"state": Column((self.size,))}
        self._cells = engine.function(self._cells_after)

    def initial(self, count: int) -> np.ndarray:
        return np.zeros((count, self.size), np.float32)

    def inputs(self, packed: np.ndarray, carry: np.ndarray) -> History:
        return History(packed, carry)

    def encoded(self, history: History) -> History:
        return replace(history, obs=self._encoder(history.obs))

    def advance(self, packed: np.ndarray, carry: np.ndarray, actions: Any) -> np.ndarray:
        cells = self._cells(History(self._encoder(packed), carry))
        return np.concatenate([cells, self._features(actions)], axis=1) if self.reads_actions else cells

    def stored(self, obs: Any, next_obs: Any, before: np.ndarray, after: np.ndarray) -> tuple[Any, Any, Extras]:
        return obs, next_obs, {"state": before, "next_state": after}

    def in_paddle(self, features: paddle.Tensor, state: paddle.Tensor, decide: Decide) -> tuple[Any, Any]:
        action = decide(history := History(features.reshape([-1, *self._encoder.shape]), state))
        parts = [cell_states(self._model, history, idle_too=False)]
        if self.reads_actions:
            parts.append(features_in_paddle(self._spaces.actions, action))
        return action, paddle.concat(parts, axis=1)

    def saved(self, carry: np.ndarray) -> State:
        return {"recurrent": carry}

    def restored(self, state: State) -> np.ndarray:
        return state["recurrent"].copy()

    def _cells_after(self, history: History) -> paddle.Tensor:
        with inference(self._model):
            return cell_states(self._model, history, idle_too=True)

    def _features(self, actions: Any) -> np.ndarray:
        """(N, act_dim): each choice one-hot, and then the numbers in [-1, 1]."""
        choices, own = self._spaces.choices, self._spaces.actions.from_env(actions)
        own = own.reshape(len(own), -1)
        one_hot = [own[:, [index]] == np.arange(count) for index, count in enumerate(choices)]
        return np.concatenate([*one_hot, own[:, len(choices) :]], axis=1, dtype=np.float32)
