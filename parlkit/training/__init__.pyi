from .evaluation import Evaluation as Evaluation
from .evaluation import evaluate as evaluate
from .hooks import Hook as Hook
from .offline import train_offline as train_offline
from .online import train_online as train_online
from .run import Run as Run
from .settings import OfflineSettings as OfflineSettings
from .settings import OnlineSettings as OnlineSettings
