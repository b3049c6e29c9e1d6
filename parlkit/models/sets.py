"""The layers for sets and graphs. Neither the order of the entities nor their padding changes an output."""

from collections.abc import Mapping

import paddle
from paddle import Tensor, nn

from parlkit.data import ObsParts, SetParts
from parlkit.models.layers import dense

WIDTH = 32  # of an entity's encoding
_ROUNDS = 3  # of message passing


class SetEncoder(nn.Layer):
    """One network encodes each entity (Zaheer et al., 2017). In a graph, the nodes then pass messages.

    Its summary of them all is their mean, their maximum and their number.
    """

    def __init__(self, names: SetParts, shapes: ObsParts) -> None:
        super().__init__()
        self.names, self.width = names, 2 * WIDTH + 1
        self.entity = nn.Sequential(dense(shapes[names.entities][1], WIDTH), nn.ReLU(), dense(WIDTH, WIDTH), nn.ReLU())
        edge_features = 1 + (shapes[names.edges][1] if names.edges else 0)
        self.rounds = nn.LayerList([_Round(edge_features) for _ in range(_ROUNDS if names.links else 0)])

    def forward(self, parts: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The (B, width) summary, and the (B, N, WIDTH) encodings."""
        names = self.names
        rows = parts[names.entities]
        encoded = self.entity(rows)
        if names.links:
            edges = _both_ways(parts, names)
            for layer in self.rounds:
                encoded = layer(encoded, *edges)
        real = parts[names.mask].unsqueeze(2) if names.mask else rows[:, :, :1] * 0 + 1
        encoded, count = encoded * real, real.sum(axis=1)
        mean = encoded.sum(axis=1) / count.clip(min=1)
        return paddle.concat([mean, encoded.max(axis=1), count.log1p() / 2], axis=1), encoded  # no encoding is below 0


class _Round(nn.Layer):
    """Each node sums a message from each neighbour, which the edge's features shape (Gilmer et al., 2017)."""

    def __init__(self, edge_features: int) -> None:
        super().__init__()
        self.sent, self.edge, self.update = dense(WIDTH, WIDTH), dense(edge_features, WIDTH), dense(2 * WIDTH, WIDTH)

    def forward(self, nodes: Tensor, senders: Tensor, receivers: Tensor, edges: Tensor, real: Tensor) -> Tensor:
        sent = self.sent(nodes).take_along_axis(senders, axis=1, broadcast=False)
        messages = nn.functional.relu(sent + self.edge(edges)) * real
        received = (nodes * 0).put_along_axis(receivers, messages, axis=1, reduce="add", broadcast=False)
        return nodes + nn.functional.relu(self.update(paddle.concat([nodes, received], axis=2)))


def _both_ways(parts: Mapping[str, Tensor], names: SetParts) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each edge carries a message each way, and its first feature says which. Returns a `_Round`'s arguments."""
    assert names.links and names.edge_mask
    links, real = parts[names.links].astype("int64"), parts[names.edge_mask].unsqueeze(2)
    first, second, own = links[:, :, :1], links[:, :, 1:], [parts[names.edges]] if names.edges else []
    senders, receivers = (
        paddle.concat(ends, axis=1).tile([1, 1, WIDTH]) for ends in ([first, second], [second, first])
    )
    edges = paddle.concat([paddle.concat([sign * real, *own], axis=2) for sign in (1, -1)], axis=1)
    return senders, receivers, edges, paddle.concat([real, real], axis=1)
