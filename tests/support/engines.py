"""Ways to call the engine that several of its tests share."""


def in_a_round(step, inputs):
    """Take one step for each input, with the guards checked at the first only."""
    with step.skip_guards():
        return list(map(step, inputs))
