"""DDPG in three layers. It takes the flags and presets of `parlkit train ddpg`, and gives the same weights.

python examples/ddpg/train.py --env Pendulum-v1
"""

from parlkit import cli, distributed, recipes
from parlkit.agents import ContinuousAgent
from parlkit.algorithms import DDPG
from parlkit.training import train_online


@cli.command
def main() -> None:
    settings = cli.parse_settings(recipes.DDPGSettings)
    source = recipes.env_source(settings)

    # The Model is two networks: an actor that chooses an action, and a critic that values it.
    model = recipes.actor_critic(settings, source.spaces)

    # The Algorithm is their losses, their optimisers and their targets.
    algorithm = DDPG(
        model,
        gamma=settings.gamma,
        tau=settings.tau,
        actor_lr=recipes.actor_learning_rate(settings),
        critic_lr=recipes.learning_rate(settings),
        sync_every=settings.sync_every,
        target_clip=settings.target_clip,
        action_penalty=settings.action_penalty,
        bootstrap_terminals=settings.bootstrap_terminals,
        clip_norm=settings.clip_norm,
        clip_value=settings.clip_value,
        adam_epsilon=settings.adam_epsilon,
        engine=recipes.engine(settings),
    )

    # The Agent adds noise, maps actions to the env's bounds, and feeds the Algorithm from its memory.
    agent = ContinuousAgent(
        algorithm,
        source.spaces,
        memory=recipes.replay_memory(settings, source),
        exploration=recipes.action_noise(settings),
        batch_size=settings.batch_size,
        normalize=recipes.scaling(settings),
        seed=settings.seed,
    )

    print(train_online(agent, source, settings, experience=distributed.experience))


if __name__ == "__main__":
    main()
