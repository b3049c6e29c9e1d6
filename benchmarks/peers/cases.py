"""What every library is asked to do."""

from typing import NamedTuple

OURS, SB3, SBX, D3RLPY, ROOFLINE = "parlkit", "Stable-Baselines3", "SBX", "d3rlpy", "roofline"
RLTOOLS = "RLtools"
PEERS = SB3, SBX, D3RLPY
PONG = "PongNoFrameskip-v4"
WARMUP, MEMORY, LR, EPSILON, SYNC_EVERY = 512, 20_000, 3e-4, 0.05, 250  # the last in updates
QUANTILES, SAMPLED_ACTIONS, LOGGED_STEPS = 25, 10, 10_000
PPO_ENVS = 8


class Case(NamedTuple):
    title: str
    algorithm: str
    env: str
    hidden: tuple[int, ...]
    batch: int
    every: int = 1  # steps between rounds
    updates: int = 1  # in a round, or PPO's epochs
    peers: tuple[str, ...] = PEERS
    cores: tuple[int, ...] = (1, 2)
    lstm: int = 0  # its width
    dropout: float = 0.0

    @property
    def offline(self) -> bool:
        return self.algorithm == "cql"

    @property
    def warm(self) -> int:
        """The count by which it has been through several rounds, and so has compiled all that it will."""
        return (0 if self.offline else WARMUP) + 4 * self.every


_WIDE = 256, 256
CASES = {
    "small": Case("DQN 64x64, batch 32", "dqn", "MountainCar-v0", (64, 64), 32, 16, 8, cores=(1,)),
    "wide": Case("DQN 256x256, batch 128", "dqn", "MountainCar-v0", _WIDE, 128, 16, 8),
    "qrdqn": Case("QR-DQN 256x256, batch 128", "qrdqn", "MountainCar-v0", _WIDE, 128, 16, 8, (SB3, D3RLPY)),
    "her": Case("DDPG with HER 3x256, batch 256", "ddpg", "FetchPush-v4", (256,) * 3, 256, 10, 8, (SB3, SBX)),
    "sac": Case("SAC 256x256, batch 256", "sac", "Pendulum-v1", _WIDE, 256, 8, 8),
    "discrete": Case("Discrete CQL 256x256, batch 128", "cql", "MountainCar-v0", _WIDE, 128, peers=(D3RLPY,)),
    "cql": Case("Continuous CQL 256x256, batch 256", "cql", "Pendulum-v1", _WIDE, 256, peers=(D3RLPY,)),
    "nature": Case("DQN, Nature network, batch 32", "dqn", PONG, (512,), 32, 16, 4),
    "ppo": Case("PPO 64x64, batch 256", "ppo", "CartPole-v1", (64, 64), 256, 1_024, 10, (SB3, SBX), (1,)),
    "recurrent": Case("Recurrent PPO", "ppo", "CartPole-v1", (64, 64), 256, 1_024, 10, (SB3,), (1,), lstm=64),
    "dropout": Case("DQN 64x64 with dropout", "dqn", "MountainCar-v0", (64, 64), 32, 16, 8, (SB3,), dropout=0.1),
    "small-sac": Case("SAC 64x64, batch 100", "sac", "Pendulum-v1", (64, 64), 100, peers=(RLTOOLS,), cores=(1,)),
    "swing": Case("PPO 64x64, batch 256", "ppo", "Pendulum-v1", (64, 64), 256, 1_024, 10, (RLTOOLS,), (1,)),
    "predict": Case("One predict, 64x64", "predict", "MountainCar-v0", (64, 64), 32, 16, 8, cores=(1,)),
}


class DefaultLoop(NamedTuple):
    """A loop as users get it. Its `settings` only end the early exploration, in which no network acts."""

    title: str
    algorithm: str
    env: str
    settings: dict[str, object] = {}  # noqa: RUF012
    every: int = 40
    warm: int = 6_200  # past the warm-up, and past the audits of the first 1,024 updates


_SPREAD, _GREEDY_SOON = "mpe2.simple_spread_v4:parallel_env", {"epsilon_steps": 2_000}
DEFAULT_LOOPS = {
    "default-dqn": DefaultLoop("DQN, CartPole", "dqn", "CartPole-v1", _GREEDY_SOON),
    "default-prioritized": DefaultLoop("Prioritised DQN", "dqn", "CartPole-v1", _GREEDY_SOON | {"prioritized": True}),
    "default-hdqn": DefaultLoop("h-DQN, KeyDoor", "hdqn", "parlkit/KeyDoor-v0", _GREEDY_SOON),
    "default-sac": DefaultLoop("SAC, Pendulum", "sac", "Pendulum-v1", every=8),
    "default-her": DefaultLoop("DDPG, FetchPush", "ddpg", "FetchPush-v4", every=10),
    "default-qmix": DefaultLoop("QMIX, simple_spread", "qmix", _SPREAD, _GREEDY_SOON),
}
