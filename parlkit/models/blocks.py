"""The layers that the ready-made models are built from."""

from collections.abc import Sequence

import paddle
from paddle import nn

from parlkit.data import ObsParts
from parlkit.errors import require
from parlkit.models.layers import dense, initial_weights
from parlkit.models.sets import WIDTH, SetEncoder

ObsDim = int | Sequence[int] | ObsParts
ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "elu": nn.ELU, "silu": nn.Silu, "gelu": nn.GELU}

# (channels, kernel, stride) of each layer
CONVOLUTIONS = {
    "nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),  # Mnih et al., 2015
    "wide": ((128, 8, 4), (128, 4, 2), (512, 3, 1)),  # DI-engine's Pong network
    "small": ((16, 4, 2), (32, 4, 2), (32, 3, 2)),  # for 42x42 frames on a CPU
    "board": ((16, 3, 1), (32, 3, 1)),  # for grids, where every cell counts
    "game": ((32, 3, 1), (32, 3, 1)),  # with a border of zeros, so that a board keeps its size
}


def torso(
    obs_dim: ObsDim,
    hidden: Sequence[int],
    activation: str | Sequence[str],
    conv: str = "auto",
    layer_norm: bool = False,
) -> tuple[nn.Sequential, int]:
    """Convolutions if `obs_dim` is (channels, height, width), then dense layers. Also the output's width."""
    names = [activation] if isinstance(activation, str) else list(activation)
    names = names * len(hidden) if len(names) == 1 else names
    require(len(names) == len(hidden), f"Give one activation, or one for each of the {len(hidden)} hidden layers.")
    require(set(names) <= set(ACTIVATIONS), f"The activations are {', '.join(ACTIVATIONS)}; not {activation}.")
    layers, width = stem(obs_dim, conv)
    for size, name in zip(hidden, names, strict=True):
        layers += [dense(width, size), *([nn.LayerNorm(size)] if layer_norm else []), ACTIVATIONS[name]()]
        width = size
    return nn.Sequential(*layers), width


def stem(obs_dim: ObsDim, conv: str) -> tuple[list[nn.Layer], int]:
    """The layers that make a row of features from an observation, and that row's width."""
    if isinstance(obs_dim, ObsParts):
        joined = _Parts(obs_dim, conv)
        return [joined], joined.width
    return _convolutions(obs_dim, conv) if isinstance(obs_dim, Sequence) else ([], int(obs_dim))


def inputs_of(obs_dim: ObsDim, obs_parts: ObsParts | None) -> ObsDim:
    """The parts, if a row of features has images or sets among them."""
    apart = obs_parts is not None and any(len(shape) > 1 for shape in obs_parts.values())
    return obs_parts if obs_parts is not None and apart and not isinstance(obs_dim, Sequence) else obs_dim


class _Parts(nn.Layer):
    """Each image goes through convolutions of its own, and each set through an encoder. The other parts join those."""

    def __init__(self, parts: ObsParts, conv: str) -> None:
        super().__init__()
        self.names = [name for name in parts if not any(name in names for names in parts.sets.values())]
        stems = [stem(parts[name] if len(parts[name]) == 3 else parts[name][0], conv) for name in self.names]
        self.stems = nn.LayerList([nn.Sequential(*layers) for layers, _ in stems])
        self.sets = nn.LayerList([SetEncoder(names, parts) for names in parts.sets.values()])
        self.parts, self.width = parts, sum(width for _, width in stems) + sum(each.width for each in self.sets)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.with_entities(obs)[0]

    def with_entities(self, obs: paddle.Tensor) -> tuple[paddle.Tensor, list[paddle.Tensor]]:
        """Also each set's encodings."""
        parts = self.parts.split(obs)
        sets = [encoder(parts) for encoder in self.sets]
        features = [self.stems[index](parts[name]) for index, name in enumerate(self.names)]
        return paddle.concat([*features, *(summary for summary, _ in sets)], axis=1), [own for _, own in sets]


class Picker(nn.Layer):
    """A torso for actions that pick an entity. It gives its (B, width) features, and (B, N, WIDTH) for the entities."""

    def __init__(
        self, parts: ObsParts, hidden: Sequence[int], activation: str | Sequence[str], conv: str, layer_norm: bool
    ) -> None:
        super().__init__()
        self.stem, self.index = _Parts(parts, conv), list(parts.sets).index(parts.picked or "")
        self.context, self.width = torso(self.stem.width, hidden, activation, conv, layer_norm)
        self.own, self.shared = dense(WIDTH, WIDTH), dense(self.width, WIDTH)

    def forward(self, obs: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        features, entities = self.stem.with_entities(obs)
        context = self.context(features)
        return context, nn.functional.relu(self.own(entities[self.index]) + self.shared(context).unsqueeze(1))


def convolutions_for(sides: Sequence[int]) -> str:
    return "nature" if min(sides) >= 64 else "small" if min(sides) >= 24 else "board"


def _convolutions(shape: Sequence[int], name: str) -> tuple[list[nn.Layer], int]:
    require(len(shape) == 3, f"obs_dim is a number of features or (channels, height, width), not {shape}.")
    channels, *sides = shape
    name = convolutions_for(sides) if name == "auto" else name
    require(name in CONVOLUTIONS, f"The convolutional networks are auto, {', '.join(CONVOLUTIONS)}; not {name}.")
    layers: list[nn.Layer] = []
    for filters, size, stride in CONVOLUTIONS[name]:
        border = size // 2 if name == "game" else 0
        sides = [side + 2 * border for side in sides]
        kernel = [min(size, side) for side in sides]  # so that any image fits
        # Pad the far edges where the stride would otherwise step over their pixels.
        spare = [-(side - reach) % stride for side, reach in zip(sides, kernel, strict=True)]
        initial = initial_weights(channels * kernel[0] * kernel[1])
        padding = [border, border + spare[0], border, border + spare[1]]
        layers += [nn.Conv2D(channels, filters, kernel, stride, padding, **initial), nn.ReLU()]
        sides = [(side + more - reach) // stride + 1 for side, more, reach in zip(sides, spare, kernel, strict=True)]
        channels = filters
    return [*layers, nn.Flatten()], channels * sides[0] * sides[1]
