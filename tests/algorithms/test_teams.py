"""The losses of QMIX, MADDPG and MAPPO on straight lines, whose values and gradients can be worked by hand."""

import math

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paddle import nn

from parlkit import Batch, Model
from parlkit.algorithms import MADDPG, PPO, QMIX
from parlkit.data import GroupLayout, ObsParts, TeamLayout
from parlkit.models import CentralValue, Mixer, SumMixer, TeamActorCritic, TeamQ

engines = pytest.mark.parametrize("engine", ["compiled", "eager"])


class Line(Model):
    """Its inputs side by side, times these weights."""

    def __init__(self, *rows):
        super().__init__()
        self.weight = self.create_parameter(np.shape(rows), default_initializer=nn.initializer.Assign(np.float32(rows)))

    def forward(self, *inputs):
        return paddle.concat(list(inputs), axis=1) @ self.weight

    policy = forward


def gradient(optimizer):
    """After one step, Adam's first moment is the gradient."""
    return optimizer.get_state()["first"].tolist()


def row(*values):
    return np.float32([values])


@engines
@pytest.mark.parametrize(
    ("alive", "legal", "next_total"), [((1, 1), (1, 1), 12 + 16), ((1, 1), (1, 0), 12 + 4), ((0, 1), (1, 1), 16)]
)
def test_qmix_mixes_each_agents_best_legal_next_value_and_leaves_out_the_dead(engine, alive, legal, next_total):
    layout = TeamLayout([GroupLayout(2, 1, 2, True)], state_dim=1)
    qmix = QMIX(TeamQ([Line([1, 4])], layout, SumMixer()), 0.5, 0.0, engine=engine)
    # The features are each agent's observation, the state, who is alive, and each agent's mask.
    obs, next_obs = row(1, 2, 0, 1, 1, 1, 1, 1, 1), row(3, 4, 0, *alive, 1, 1, *legal)
    stats = qmix.update(Batch(obs, row(1, 0), np.float32([1]), np.float32([0.5]), next_obs))
    error = 1 + 0.5 * next_total - (1 * 4 + 2 * 1)
    assert (stats.q, stats.td_error.tolist(), stats.loss) == (6, [error], error**2)
    assert gradient(qmix.optimizer) == [-2 * error * slope for slope in (2, 1, 6, 1)]


def test_the_mixer_is_the_papers_formula():
    mixer, rng = Mixer(2, 3, width=4), np.random.default_rng(0)
    q, state = (paddle.to_tensor(rng.normal(size=(1, size)), "float32") for size in (2, 3))
    first, bias, second, value = (x(state).numpy()[0] for x in (mixer.first, mixer.bias, mixer.second, mixer.baseline))
    hidden = q.numpy()[0] @ np.abs(first).reshape(2, 4) + bias
    assert mixer(q, state).item() == pytest.approx(
        np.where(hidden > 0, hidden, np.expm1(hidden)) @ np.abs(second) + value[0]
    )


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**31), scale=st.sampled_from([0.1, 1, 30]), layer_norm=st.booleans())
def test_the_mixer_never_falls_as_an_agents_value_rises(seed, scale, layer_norm):
    mixer, rng = Mixer(3, 2, layer_norm=layer_norm), np.random.default_rng(seed)
    mixer.set_weights({name: rng.normal(size=weight.shape) for name, weight in mixer.get_weights().items()})
    q, state = (
        paddle.to_tensor(scale * rng.normal(size=(64, size)), "float32", stop_gradient=False) for size in (3, 2)
    )
    slopes = paddle.grad(mixer(q, state).sum(), q)[0].numpy()
    assert (slopes >= 0).all() and slopes.any()


@pytest.mark.parametrize("layer_norm", [True, False])
def test_layer_norm_bounds_the_mixers_slopes_in_far_states(layer_norm):
    paddle.seed(0)
    mixer, state = Mixer(3, 2, layer_norm=layer_norm), paddle.randn([64, 2])

    def steepest(distance):
        q = paddle.to_tensor(np.zeros((64, 3), np.float32), stop_gradient=False)
        return paddle.grad(mixer(q, distance * state).sum(), q)[0].max().item()

    assert (steepest(1_000) < 2 * steepest(10)) == layer_norm


@engines
@pytest.mark.parametrize("second_acted", [1, 0])
def test_maddpg_losses_and_gradients_with_a_continuous_and_a_discrete_agent(engine, second_acted):
    layout = TeamLayout([GroupLayout(1, 1, 1, False), GroupLayout(1, 1, 2, True)], state_dim=1)
    model = TeamActorCritic([Line([0.25]), Line([0, math.log(3)])], layout)
    # A critic's inputs are the state, its agent's observation, the first agent's action, and the second's, one-hot.
    model.critics = nn.LayerList([Line([1], [0], [2], [0], [1]), Line([0], [1], [1], [4], [0])])
    maddpg = MADDPG(model, actor_lr=0.0, critic_lr=0.0, action_penalty=2, engine=engine)
    maddpg.rng = type("Quiet", (), {"gumbel": staticmethod(lambda size: np.zeros(size))})
    obs, next_obs = row(1, 1, 3, 1, 1, 1, 1, 1), row(2, 2, 5, 1, 1, 1, 1, 1)
    stats = maddpg.update(Batch(obs, row(0.5, 1, 0), row(1, 2), row(0.5, 0), next_obs, weight=row(1, second_acted)))

    # Q = (3 + 1, 1 + 0.5 + 4). The next actions are 0.5 and the second choice, so y = (1 + 0.5 * (5 + 1 + 1), 2).
    first, second = 4.5 - 4, (2 - 5.5) * second_acted
    assert stats.td_error.tolist() == [[first, second]] and stats.loss == (first**2 + second**2) / 2
    inputs = [3, 1, 0.5, 1, 0]
    assert gradient(maddpg.critic_optimizer) == [-error * x for error in (first, second) for x in inputs]

    # Each critic sees its own agent's new action beside the other's stored one: Q = (3 + 0.5, 1 + 0.5).
    penalties = 2 * 0.25**2, 2 * math.log(3) ** 2 / 2
    assert stats.actor_loss == pytest.approx((penalties[0] - 3.5 + (penalties[1] - 1.5) * second_acted) / 2)
    pull = 4 * 0.25 * 0.75  # dQ/d(logit), through the softmax (1/4, 3/4)
    wanted = [2 * 2 * 0.25 - 2, -pull * second_acted, (pull + 2 * math.log(3)) * second_acted]
    assert gradient(maddpg.actor_optimizer) == pytest.approx([slope / 2 for slope in wanted])


@engines
def test_mappos_loss_is_ppos_with_a_value_of_everything_and_a_policy_of_the_agents_own_part(engine):
    parts = ObsParts({"team": (slice(0, 1), (1,)), "obs": (slice(1, 2), (1,))}, 1)
    ppo = PPO(CentralValue(Line([0, math.log(3)]), Line([1], [2]), parts, ["obs"]), lr=0.0, engine=engine)
    # The action's probability is 3/4 and was 2/3, so the ratio is 9/8. The value is 5 + 2.
    loss = ppo.step(row(5, 1), None, row(1), np.float32([math.log(2 / 3)]), np.float32([2]), np.float32([4]))[0]
    assert loss.item() == pytest.approx(-9 / 8 * 2 + 0.5 * 3**2)
    assert gradient(ppo.optimizer) == pytest.approx([9 / 4 / 4, -9 / 4 / 4, 3 * 5, 3 * 1])
