"""DQN in three layers. It takes the flags and presets of `parlkit train dqn`, and gives the same weights.

python examples/dqn/train.py --env MountainCar-v0
"""

from parlkit import cli, distributed, training
from parlkit.agents import QAgent
from parlkit.algorithms import DQN
from parlkit.models import QModel
from parlkit.recipes import DQNSettings
from parlkit.replay import ReplayMemory


@cli.command
def main() -> None:
    settings = cli.parse_settings(DQNSettings)
    source = settings.make_source()
    spaces = source.spaces

    # The Model maps observations to each action's Q-value: QModel(obs_dim, act_dim, ...), or your --model.
    model = settings.build_model(QModel, spaces)

    # The Algorithm is the loss, the optimiser and the target network.
    options = settings.learner_options()  # gamma, tau, the learning rate, gradient clipping and the engine
    algorithm = DQN(model, double_q=settings.double_q, huber=settings.huber, kappa=settings.kappa, **options)

    # The memory keeps transitions. Goals, images and recurrent networks each get a kind of their own.
    if settings.uses_hindsight(spaces) or spaces.has_images or settings.recurrent:
        memory = settings.make_memory(source)
    else:
        memory = ReplayMemory(settings.mem_size, settings.n_step, settings.make_priorities())

    # The Agent explores epsilon-greedily, normalises observations, and feeds the Algorithm from the memory.
    agent = QAgent(
        algorithm,
        spaces,
        memory=memory,
        terminal_time_limits=settings.terminal_time_limits,
        exploration=settings.make_exploration(),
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
