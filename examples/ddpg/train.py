"""DDPG in three layers. It takes the flags and presets of `parlkit train ddpg`, and gives the same weights.

python examples/ddpg/train.py --env Pendulum-v1
"""

from parlkit import cli, distributed, training
from parlkit.agents import ContinuousAgent
from parlkit.algorithms import DDPG
from parlkit.models import ActorCritic
from parlkit.recipes import DDPGSettings
from parlkit.replay import ReplayMemory


@cli.command
def main() -> None:
    settings = cli.parse_settings(DDPGSettings)
    source = settings.make_source()
    spaces = source.spaces

    # The Model is an actor, which chooses an action, and a critic, which values it; or it is your --model.
    model = settings.build_model(ActorCritic, spaces)

    # The Algorithm is their losses, their optimisers and their target networks.
    algorithm = DDPG(
        model,
        sync_every=settings.sync_every,
        target_clip=settings.target_clip,
        bound_targets=settings.bound_targets,
        action_penalty=settings.action_penalty,
        saturation_penalty=settings.saturation_penalty,
        bootstrap_terminals=settings.bootstrap_terminals,
        **settings.actor_critic_options(),  # gamma, tau, both learning rates, gradient clipping and the engine
    )

    # The memory keeps transitions. Goals, images and recurrent networks each get a kind of their own.
    if settings.uses_hindsight(spaces) or spaces.has_images or settings.recurrent:
        memory = settings.make_memory(source)
    else:
        memory = ReplayMemory(settings.mem_size, settings.n_step, settings.make_priorities())

    # The Agent adds noise, maps actions to the env's bounds, and feeds the Algorithm from the memory.
    exploration = settings.make_exploration()
    agent = ContinuousAgent(algorithm, spaces, memory=memory, exploration=exploration, **settings.agent_options())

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
