"""DQN in three layers. It takes the flags and presets of `parlkit train dqn`, and gives the same weights.

python examples/dqn/train.py --env MountainCar-v0
"""

from parlkit import cli, distributed, recipes
from parlkit.agents import QAgent
from parlkit.algorithms import DQN
from parlkit.training import train_online


@cli.command
def main() -> None:
    settings = cli.parse_settings(recipes.DQNSettings)
    source = recipes.env_source(settings)

    # The Model is the network: observations in, a Q-value for each action out.
    model = recipes.q_model(settings, source.spaces)

    # The Algorithm is the loss, the optimiser and the target network.
    algorithm = DQN(
        model,
        gamma=settings.gamma,
        lr=recipes.learning_rate(settings),
        double_q=settings.double_q,
        huber=settings.huber,
        kappa=settings.kappa,
        tau=settings.tau,
        clip_norm=settings.clip_norm,
        clip_value=settings.clip_value,
        adam_epsilon=settings.adam_epsilon,
        engine=recipes.engine(settings),
    )

    # The Agent explores, scales observations, and feeds the Algorithm from its memory.
    agent = QAgent(
        algorithm,
        source.spaces,
        memory=recipes.replay_memory(settings, source),
        exploration=recipes.epsilon_greedy(settings),
        batch_size=settings.batch_size,
        sync_every=settings.sync_every,
        normalize=recipes.scaling(settings),
        seed=settings.seed,
    )

    # The loop acts, observes and updates, with evaluation, logs and checkpoints on the side.
    print(train_online(agent, source, settings, experience=distributed.experience))


if __name__ == "__main__":
    main()
