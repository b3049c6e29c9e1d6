"""How far a training loop has got in its step, which decides what a run can save if it is stopped there."""

BETWEEN_STEPS = "between steps"  # no step is half taken, so a resume would be exact
MID_STEP = "in mid-step"  # the agent is whole, but the envs may be a step ahead of it
LEARNING = "learning"  # the agent may be observing or updating, so an interrupt could leave it half changed


class Phase:
    """A run and its training envs share one. They set it as the loop calls them, and an exception leaves it as it was.

    It takes no call to set, because that happens several times in each step.
    """

    def __init__(self) -> None:
        self.now = BETWEEN_STEPS
