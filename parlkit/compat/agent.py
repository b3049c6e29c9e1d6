"""PARL's Agent, which can also read the files that PARL saved."""

from pathlib import Path

from parlkit import agents
from parlkit.agents.agent import PathLike
from parlkit.compat.weights import is_pickle, read_weights
from parlkit.models import Model


class Agent(agents.Agent):
    def restore(self, save_path: PathLike, model: Model | None = None) -> None:
        """Read what `save` wrote, here or under PARL. The target network gets the weights too."""
        if is_pickle(Path(save_path)):
            self._holder_of(model).set_weights(read_weights(Path(save_path)))
        else:
            super().restore(save_path, model)
