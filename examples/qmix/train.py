"""QMIX in three layers, on a PettingZoo env. It takes the flags of `parlkit train qmix`, and gives the same weights.

python examples/qmix/train.py --env mpe2.simple_spread_v4:parallel_env --preset dense
"""

from parlkit import cli, training
from parlkit.agents import ReplayTeam
from parlkit.algorithms import QMIX
from parlkit.models import Mixer, SumMixer, TeamQ
from parlkit.recipes import QMIXSettings


@cli.command
def main() -> None:
    settings = cli.parse_settings(QMIXSettings)
    source = settings.make_source()

    # The env is shown as one, with observations and actions by agent. The roster has the groups that share a policy.
    roster = settings.make_roster(source.spaces)
    layout = ReplayTeam.layout_of(roster)

    # The Model is a Q network for each group, which sees one agent's observation, and a mixer, which sees the state.
    networks = [settings.group_settings(index).make_model(group.spaces) for index, group in enumerate(roster.groups)]
    sizes = layout.agents, layout.state_dim, settings.mixer_width
    mixer = SumMixer() if settings.mixer == "vdn" else Mixer(*sizes, settings.layer_norm)

    # The Algorithm is Q-learning on the mixed value and the team's reward.
    algorithm = QMIX(TeamQ(networks, layout, mixer), double_q=settings.double_q, **settings.learner_options())

    # The Agent has each of the team act by its own network, and keeps their joint steps in one memory.
    team = ReplayTeam(
        algorithm,
        roster,
        memory=settings.make_memory(source),
        explorations=[settings.make_exploration() for _ in roster.groups],
        sync_every=settings.sync_every,
        **settings.agent_options(),
    )

    # The loop is that of a single agent.
    with training.start(team, source, settings) as run:
        while run.going():
            run.envs.send(team.act(run.envs.obs, explore=True))
            run.record_updates(team.update_many(run.updates_due()))
            step, episodes = run.envs.receive()
            team.observe(step)
            run.record_step(step, episodes)
    print(run)


if __name__ == "__main__":
    main()
