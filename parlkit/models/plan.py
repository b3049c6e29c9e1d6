"""The arguments that the ready-made networks share, and the layers that those stand for."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypedDict, get_args

from paddle import nn

from parlkit.data import ObsParts
from parlkit.errors import UsageError, require
from parlkit.models.blocks import ObsDim, Picker, inputs_of, torso
from parlkit.models.cores import CELLS
from parlkit.models.recurrent import Recurrent


class NetworkOptions(TypedDict, total=False):
    """The keywords that the ready-made networks take, as `**options`.

    Attributes:
        activation: "relu", "tanh", "elu", "silu" or "gelu": one for all hidden layers, or one for each. The default is
            "tanh" for a `PolicyValue`, and "relu" for the others.
        conv: The convolutions for an image: "nature", "wide", "small", "board" or "game". "auto" goes by its size.
        obs_parts: The parts of the input, so that each image and set gets layers of its own. See `Spaces.obs_parts`.
    """

    activation: str | Sequence[str]
    conv: str
    obs_parts: ObsParts | None


class RecurrentOptions(NetworkOptions, total=False):
    """The `NetworkOptions`, and those of a network that can be recurrent.

    Attributes:
        recurrent: "gru" or "lstm" for a dense layer and such a cell before the rest. `obs` is then a `History`.
        recurrent_size: The width of the cell. The default is 64.
        last_action: Whether the cell also gets the previous action. By default it doesn't.
        activation, conv, obs_parts: See `NetworkOptions`.
    """

    recurrent: str | None
    recurrent_size: int
    last_action: bool


def keywords_of(constructor: Callable[..., object]) -> set[str]:
    """The names of a Model's arguments, with those that it declares as `**options: Unpack[NetworkOptions]` or the like.

    Args:
        constructor: The Model's class.
    """
    names: set[str] = set()
    for name, parameter in inspect.signature(constructor).parameters.items():
        if parameter.kind is not parameter.VAR_KEYWORD:
            names.add(name)
            continue
        for options in get_args(parameter.annotation):
            names.update(getattr(options, "__optional_keys__", ()))
    return names


class Plan(NamedTuple):
    """What the hidden layers of one network are to be."""

    inputs: ObsDim
    act_dim: int
    hidden: Sequence[int]
    activation: str | Sequence[str] = "relu"
    conv: str = "auto"
    recurrent: str | None = None
    recurrent_size: int = 64
    last_action: bool = False

    def torso(self, layer_norm: bool) -> tuple[nn.Sequential, int]:
        return torso(self.inputs, self.hidden, self.activation, self.conv, layer_norm)

    @property
    def picks(self) -> bool:
        """Whether it has an output for each entity of a set. A network of state values has just one."""
        return isinstance(self.inputs, ObsParts) and self.inputs.picked is not None and self.act_dim > 1

    def picker(self, layer_norm: bool) -> tuple[Picker, int]:
        assert isinstance(self.inputs, ObsParts)
        picker = Picker(self.inputs, self.hidden, self.activation, self.conv, layer_norm)
        return picker, picker.width

    def core(self) -> tuple[Recurrent | None, "Plan"]:
        """Any convolutions, a dense layer like the first hidden one, and a cell. Also the plan of what comes after."""
        kind, size, last_action = self.recurrent, self.recurrent_size, self.act_dim if self.last_action else 0
        if kind is None:
            require(not last_action, "Only a recurrent network takes the last action. Add --recurrent gru.")
            return None, self
        require(not self.picks, "The built-in recurrent networks can't pick an entity. Leave out --recurrent.")
        require(
            kind in CELLS, f"The built-in networks take recurrent gru or lstm, not {kind}. For your own, add --model."
        )
        first = self.activation if isinstance(self.activation, str) else self.activation[:1]
        encoder, width = torso(self.inputs, self.hidden[:1] or [size], first or "relu", self.conv)
        width += last_action
        layer = Recurrent(CELLS[kind](width, size), encoder, last_action=last_action, skip=True)
        return layer, self._replace(inputs=width + size)


def check_options(owner: object, options: Mapping[str, object], known: type) -> None:
    """Refuse a keyword that the TypedDict `known` lacks."""
    if unknown := sorted(options.keys() - known.__annotations__.keys()):
        raise UsageError(f"{type(owner).__name__} has no argument {unknown[0]}. Check how it is spelt.")


def plan_of(
    model: object, obs_dim: ObsDim, act_dim: int, hidden: Sequence[int], options: NetworkOptions, known: type
) -> Plan:
    check_options(model, options, known)
    rest = {name: value for name, value in options.items() if name != "obs_parts"}
    return Plan(inputs_of(obs_dim, options.get("obs_parts")), int(act_dim), hidden, **rest)  # type: ignore[arg-type]
