"""h-DQN, on subgoals of your own.

python examples/hdqn/train.py --env parlkit/KeyDoor-v0
python examples/hdqn/train.py --env MountainCar-v0 --subgoals examples/hdqn/train.py:HILLS

It takes the flags and presets of `parlkit train hdqn`, and gives the same weights.
"""

from parlkit import cli, distributed, training
from parlkit.agents import HierarchicalAgent
from parlkit.algorithms import DQN, HDQN
from parlkit.envs import Regions, Spaces, Subgoals
from parlkit.models import QModel
from parlkit.recipes import HDQNSettings
from parlkit.replay import FrameMemory, ReplayMemory

# Subgoals may be regions, here of KeyDoor's row (feature 0) and column (feature 1). A saved policy carries them.
PLACES = {
    "door": {0: 1, 1: 1},
    "east doorway": {0: 7, 1: 9},
    "key": {0: 11, 1: 11},
    "north doorway": {0: 3, 1: 6},
    "south doorway": {0: 10, 1: 6},
    "west doorway": {0: 6, 1: 2},
}


# Or they may be any function of one raw observation. That is code, so you name it again to load the policy.
def on_hill(obs, subgoal: int) -> bool:
    position = obs[0]
    return (position < -1.0, position < -0.75, position > -0.25, position > 0.0, position >= 0.5)[subgoal]


HILLS = Subgoals(["far left", "left", "right", "far right", "top"], on_hill)


def learner(level: HDQNSettings, spaces: Spaces) -> tuple[DQN, ReplayMemory]:
    """One level of the hierarchy is an ordinary DQN, with a Model and a memory of its own."""
    model = level.build_model(QModel, spaces)
    algorithm = DQN(model, double_q=level.double_q, huber=level.huber, kappa=level.kappa, **level.learner_options())
    kind = FrameMemory if spaces.has_images else ReplayMemory
    return algorithm, kind(level.mem_size, level.n_step, level.make_priorities())


@cli.command
def main() -> None:
    settings = cli.parse_settings(HDQNSettings)
    source = settings.make_source()
    own = Regions(source.spaces.observation, PLACES) if settings.env == "parlkit/KeyDoor-v0" else None
    subgoals = settings.make_subgoals(source, own)

    # The meta-controller, above, values subgoals. The controller, below, values actions, given a subgoal.
    above, below = settings.level_settings()
    meta_spaces, controller_spaces = HierarchicalAgent.level_spaces(source.spaces, subgoals)
    meta, meta_memory = learner(above, meta_spaces)
    controller, memory = learner(below, controller_spaces)

    # The Agent turns each env step into transitions for the controller, and each option into one for the other.
    agent = HierarchicalAgent(
        HDQN(meta, controller, discount_steps=settings.discount_steps),
        source.spaces,
        subgoals,
        memory=memory,
        meta_memory=meta_memory,
        exploration=below.make_exploration(),
        meta_exploration=above.make_exploration(),
        option_steps=settings.option_steps,
        other_subgoals=settings.other_subgoals,
        failing_epsilon=settings.failing_epsilon,
        meta_every=settings.meta_every,
        sync_every=settings.sync_every,
        **settings.agent_options(),
    )

    # The run brings the folder, resuming and Ctrl-C. `going` evaluates, logs and saves when that is due.
    with training.start(agent, source, settings, experience=distributed.experience) as run:
        while run.going():
            if not settings.actors:  # Ray's actors choose their own actions
                run.envs.send(agent.act(run.envs.obs, explore=True, mask=run.envs.mask))
            run.record_updates(agent.update_many(run.updates_due()))  # while envs in other processes step
            step, episodes = run.envs.receive()
            agent.observe(step)
            run.record_step(step, episodes)
    print(run)


if __name__ == "__main__":
    main()
