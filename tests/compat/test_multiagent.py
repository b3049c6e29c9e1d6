"""PARL's multi-agent calls, on models that can be worked by hand."""

import numpy as np
import paddle
import pytest

from parlkit import Model
from parlkit.compat.multiagent import MADDPG, QMIX, MAenv


class Summing(Model):
    """Its Q-values are (w0, w1) times the sum of an agent's observations so far."""

    n_agents = 2

    def __init__(self):
        super().__init__()
        self.w = self.create_parameter([1, 2], default_initializer=paddle.nn.initializer.Assign(np.float32([[1, 2]])))

    def init_hidden(self):
        return paddle.zeros([1, 1])

    def forward(self, obs, hidden):
        hidden = hidden.reshape([-1, 1]) + obs
        return hidden * self.w, hidden


class Adding(Model):
    n_agents = 2

    def forward(self, q, state):
        return q.sum(axis=2, keepdim=True) + state


@pytest.mark.parametrize("engine", ["compiled", "eager"])
def test_qmix_learns_from_every_real_step_of_an_episode_and_from_no_padding(engine):
    qmix = QMIX(Summing(), Adding(), gamma=0.5, lr=0.0, engine=engine)
    column, legal = lambda *values: np.float32(values).reshape(1, 4, 1), np.ones((1, 4, 2, 2))
    legal[0, 1, 1, 1] = 0
    obs, actions = np.ones((1, 4, 2, 1)), np.array([[[0, 1], [1, 0], [0, 0], [0, 0]]])
    loss, error = qmix.learn(
        column(0, 1, 0, 0), actions, column(1, 9, 5, 5), column(0, 1, 1, 1), obs, legal, column(0, 0, 1, 1)
    )
    first, last = 1 + 0.5 * (4 + 2 + 1) - (1 + 2), 9 - (4 + 2 + 1)
    assert (loss, error) == ((first**2 + last**2) / 2, (first + last) / 2)
    qmix._init_hidden_states(1)
    assert qmix.predict_local_q(paddle.ones([2, 1]), qmix.hidden_states)[0].tolist() == [[1, 2], [1, 2]]


class Linear(Model):
    def __init__(self):
        super().__init__()
        self.actor, self.critic = paddle.nn.Linear(1, 3), paddle.nn.Linear(8, 1)

    def policy(self, obs):
        return self.actor(obs)

    def value(self, obs_n, act_n):
        return self.critic(paddle.concat(obs_n + act_n, axis=1))

    def get_actor_params(self):
        return self.actor.parameters()

    def get_critic_params(self):
        return self.critic.parameters()


@pytest.mark.parametrize("engine", ["compiled", "eager"])
def test_maddpg_regresses_on_the_target_and_moves_its_own_action_up_its_critic(engine):
    model = Linear()
    weights = {name: np.zeros(weight.shape) for name, weight in model.get_weights().items()}
    model.set_weights(weights | {"critic.weight": np.array([[0, 0, 9, 0, 0, 0, 0, 2]]).T})
    maddpg = MADDPG(model, 1, MAenv("simple_speaker_listener").action_space[:1] * 2, 0.9, 0.5, 0.1, 0.0, engine=engine)
    obs_n, act_n = [np.ones((4, 1))] * 2, [np.eye(3)[[1] * 4], np.eye(3)[[2] * 4]]
    assert maddpg.Q(obs_n, act_n, use_target_model=True).tolist() == [[2]] * 4
    assert maddpg.learn(obs_n, act_n, np.array([2, 2, 2, 6])).item() == 4
    assert maddpg.predict(obs_n[1]).argmax(axis=1).tolist() == [2] * 4
    np.testing.assert_allclose(maddpg.sample(obs_n[1]).sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("continuous", [False, True])
def test_maenv_takes_and_gives_lists_and_ends_after_25_steps(continuous):
    env = MAenv("simple_spread", continuous)
    assert (env.n, env.obs_shape_n, env.act_shape_n) == (3, [18] * 3, [5] * 3)
    env.seed(0)
    start = env.reset()[0]
    steps = [env.step([2 * np.eye(5)[2] - 1] * 3) for _ in range(25)]
    assert [all(step[2]) for step in steps] == [False] * 24 + [True] and steps[-1][0][0][2] > start[2] + 1
    assert len(set(steps[0][1])) == 1  # PARL's has no local reward
