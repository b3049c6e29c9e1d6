"""Networks, in plain `paddle.nn`."""

from parlkit.models.actor_critic import Actor, ActorCritic
from parlkit.models.model import Model
from parlkit.models.q import QModel

__all__ = ["Actor", "ActorCritic", "Model", "QModel"]
