"""h-DQN, on subgoals of your own.

python examples/hdqn/train.py --env parlkit/KeyDoor-v0
python examples/hdqn/train.py --env MountainCar-v0 --subgoals examples/hdqn/train.py:HILLS

It takes the flags and presets of `parlkit train hdqn`, and gives the same weights.
"""

from parlkit import Model, cli, distributed, recipes
from parlkit.agents import HierarchicalAgent
from parlkit.algorithms import DQN, HDQN
from parlkit.envs import Regions, Subgoals
from parlkit.training import train_online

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


def dqn(model: Model, settings: recipes.HDQNSettings) -> DQN:
    names = ("gamma", "double_q", "huber", "kappa", "tau", "clip_norm", "clip_value", "adam_epsilon")
    options = {name: getattr(settings, name) for name in names}
    return DQN(model, lr=recipes.learning_rate(settings), engine=recipes.engine(settings), **options)


@cli.command
def main() -> None:
    settings = cli.parse_settings(recipes.HDQNSettings)
    source = recipes.env_source(settings)
    own = Regions(source.spaces.observation, PLACES) if settings.env == "parlkit/KeyDoor-v0" else None
    subgoals = recipes.subgoals(settings, source, own)

    # Two ordinary Q-learners. The one above values subgoals, and the one below values actions, given a subgoal.
    above, below = recipes.levels(settings)
    meta_model, model = recipes.level_models(settings, source.spaces, len(subgoals))
    meta_memory, memory = recipes.level_memories(settings, source.spaces)
    agent = HierarchicalAgent(
        HDQN(dqn(meta_model, above), dqn(model, below), discount_steps=settings.discount_steps),
        source.spaces,
        subgoals,
        memory=memory,
        meta_memory=meta_memory,
        exploration=recipes.epsilon_greedy(below),
        meta_exploration=recipes.epsilon_greedy(above),
        option_steps=settings.option_steps,
        other_subgoals=settings.other_subgoals,
        failing_epsilon=settings.failing_epsilon,
        batch_size=settings.batch_size,
        sync_every=settings.sync_every,
        normalize=recipes.scaling(settings),
        seed=settings.seed,
    )

    print(train_online(agent, source, settings, experience=distributed.experience))


if __name__ == "__main__":
    main()
