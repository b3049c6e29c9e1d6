"""The base class of every agent."""

import copy
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from parlkit import storage
from parlkit.algorithms import Algorithm
from parlkit.algorithms.base.algorithm import other_networks
from parlkit.data import State
from parlkit.engine.tensors import inference
from parlkit.errors import require
from parlkit.models import Model

PathLike = str | os.PathLike[str]


class Agent:
    """PARL's Agent. Write `sample`, `predict` and `learn`, and call them from your own loop.

    Args:
        algorithm: the Algorithm that it feeds, kept as `alg`.
    """

    def __init__(self, algorithm: Algorithm) -> None:
        require(isinstance(algorithm, Algorithm), f"An Agent takes an Algorithm, not {type(algorithm).__name__}.")
        self.alg = algorithm
        self.training = True

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        """Update the algorithm on a batch. A subclass writes this."""
        raise NotImplementedError

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """The greedy action for an observation. A subclass writes this."""
        raise NotImplementedError

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        """An exploring action for an observation. A subclass writes this."""
        raise NotImplementedError

    def train(self) -> None:
        """Put the model in training mode. Target networks always stay in evaluation mode."""
        self.alg.model.train()
        self.training = True

    def eval(self) -> None:
        """Put the model in evaluation mode."""
        self.alg.model.eval()
        self.training = False

    def get_weights(self) -> dict[str, np.ndarray]:
        """A copy of the model's weights, by their paths in it."""
        return self.alg.get_weights()

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Set the weights of the model and of its target network."""
        self.alg.set_weights(weights)

    def get_policy(self) -> State:
        """All that acting needs: the weights, and in a subclass the normaliser and the state of exploration."""
        others = {path: kind.get(part) for path, (part, kind) in other_networks(self.alg).items()}
        return {"weights": dict(self.get_weights())} | ({"other_networks": others} if others else {})

    def set_policy(self, policy: State) -> None:
        """Act as the agent that gave this policy did.

        Args:
            policy: what `get_policy` gave.
        """
        self.set_weights(policy["weights"])
        own = other_networks(self.alg)
        for path, state in policy.get("other_networks", {}).items():
            if path in own:
                own[path][1].set(own[path][0], state)

    def save(self, save_path: PathLike, model: Model | None = None) -> None:
        """Write the policy to a safetensors file.

        Args:
            save_path: exactly the file to write. Its folders are made.
            model: write just this Model's weights instead.
        """
        policy = self.get_policy() if model is None else {"weights": dict(model.get_weights())}
        storage.save(Path(save_path), {"policy": policy})

    def restore(self, save_path: PathLike, model: Model | None = None) -> None:
        """Read a saved policy. The target network gets the weights too.

        Args:
            save_path: a file that `save` wrote, or a run's policy or checkpoint.
            model: set just this Model's weights instead.
        """
        saved = storage.load(Path(save_path), keys=["policy"])
        require("policy" in saved, f"{save_path} holds no policy. Give a file that Agent.save or a run wrote.")
        if model is None:
            self.set_policy(saved["policy"])
        else:
            self._holder_of(model).set_weights(saved["policy"]["weights"])

    def save_inference_model(
        self,
        save_path: PathLike,
        input_shape_list: Sequence[Sequence[int | None]],
        input_dtype_list: Sequence[str],
        model: Model | None = None,
    ) -> None:
        """Write the model's `forward` for Paddle Inference.

        Args:
            save_path: the start of the files' names, which end in .json and .pdiparams.
            input_shape_list: the shape of each input, with None for the batch.
            input_dtype_list: the dtype of each input, such as `float32`.
            model: write this Model instead.
        """
        require(len(input_shape_list) == len(input_dtype_list), "Give one dtype for each input shape.")
        specs = [paddle.static.InputSpec(*spec) for spec in zip(input_shape_list, input_dtype_list, strict=True)]
        save_for_inference(copy.deepcopy(self.alg.model if model is None else model), specs, Path(save_path))

    def _holder_of(self, model: Model | None) -> Any:
        """What sets this model's weights. For our own that is the agent, so that the target gets them too."""
        return self if model is None or model is getattr(self.alg, "model", None) else model


def save_for_inference(layer: paddle.nn.Layer, specs: list[Any], prefix: Path) -> None:
    """Paddle rewrites `layer.forward` in doing this, so give it a layer made for the purpose."""
    with warnings.catch_warnings(), inference(layer):
        warnings.simplefilter("ignore")
        paddle.jit.save(paddle.jit.to_static(layer, input_spec=specs, full_graph=True), str(prefix))
