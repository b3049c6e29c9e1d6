from .actor_critic import Actor as Actor
from .actor_critic import ActorCritic as ActorCritic
from .implicit import DiscreteIQLModel as DiscreteIQLModel
from .implicit import IQLModel as IQLModel
from .model import Model as Model
from .policy_value import PolicyValue as PolicyValue
from .q import QModel as QModel
from .recurrent import Recurrent as Recurrent
