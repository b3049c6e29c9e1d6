"""`parlkit.train`, where programs written for the first release may look for it."""

from functools import partial, update_wrapper

from parlkit import recipes
from parlkit.distributed.actors import experience

train = update_wrapper(partial(recipes.train, experience=experience), recipes.train)
