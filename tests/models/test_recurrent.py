import numpy as np
import paddle
import pytest
from paddle import nn

from parlkit import History, UsageError
from parlkit.engine.trees import as_tensors
from parlkit.models import QModel, Recurrent
from parlkit.models.cores import GRUCell, LSTMCell
from parlkit.models.recurrent import cell_states, lay_out_state

T, N = 6, 3
LAYERS = {
    "gru": lambda: QModel(2, 3, (5,), recurrent="gru", recurrent_size=4),
    "lstm": lambda: QModel(2, 3, (5,), recurrent="lstm", recurrent_size=4, last_action=True),
    "Paddle's GRU": lambda: Recurrent(nn.GRUCell(5, 4), last_action=3),
    "Paddle's LSTM": lambda: Recurrent(nn.LSTMCell(5, 4), nn.Linear(2, 5), skip=True),
    "Paddle's RNN": lambda: Recurrent(nn.SimpleRNNCell(2, 4)),
}


@pytest.fixture(params=LAYERS)
def model(request):
    paddle.seed(0)
    return LAYERS[request.param]()


def random_steps(model):
    rng = np.random.default_rng(0)
    obs, state = (rng.normal(size=(T * N, size)).astype(np.float32) for size in (2, lay_out_state(model)))
    return obs, state, np.ones((T, N, 1), np.float32)


def test_a_sequence_run_whole_equals_the_same_run_step_by_step(model):
    obs, stored, continues = random_steps(model)
    continues[3, 1] = continues[4, 2] = 0
    expected, state = [], stored[:N].copy()
    for time in range(T):
        rows, starts = slice(time * N, (time + 1) * N), continues[time, :, 0] == 0
        state[starts] = stored[rows][starts]
        step = as_tensors(History(obs[rows], state))
        expected.append(model(step).numpy())
        cells = cell_states(model, step, idle_too=True).numpy()
        state = np.roll(stored, -N, axis=0)[rows]  # for its last action
        state[:, : cells.shape[1]] = cells
    expected = np.concatenate(expected)
    np.testing.assert_allclose(model(as_tensors(History(obs, stored, continues))), expected, atol=1e-6)
    burnt = History(obs, stored, continues, burn_in=2)
    np.testing.assert_allclose(model(as_tensors(burnt)), expected[2 * N :], atol=1e-6)
    np.testing.assert_allclose(model(as_tensors(burnt[[7, 1]])), expected[2 * N :][[7, 1]], atol=1e-6)


@pytest.mark.parametrize(("start", "burn_in", "first"), [(None, 0, 0), (3, 0, 3), (None, 2, 2)])
def test_no_gradient_goes_back_past_an_episodes_start_or_into_the_burn_in(model, start, burn_in, first):
    obs, state, continues = random_steps(model)
    if start:
        continues[start] = 0
    history = as_tensors(History(obs, state, continues, burn_in=burn_in)[[-1]])
    history.obs.stop_gradient = False
    (slope,) = paddle.grad(model(history).sum(), history.obs)
    reached = np.abs(slope.numpy()).sum(axis=1).reshape(T, N) > 0
    assert reached.tolist() == [[False, False, time >= first] for time in range(T)]


def test_no_state_crosses_an_episodes_end(model):
    obs, state, continues = random_steps(model)
    continues[3] = 0
    before = model(as_tensors(History(obs, state, continues))).numpy()
    obs[: 3 * N], state[: 3 * N] = 5, -5
    after = model(as_tensors(History(obs, state, continues))).numpy()
    assert (before[3 * N :] == after[3 * N :]).all()
    assert (before[: 3 * N] != after[: 3 * N]).any(axis=1).all()


@pytest.mark.parametrize(
    ("ours", "theirs", "order"), [(GRUCell, nn.GRUCell, [0, 1, 2]), (LSTMCell, nn.LSTMCell, [0, 1, 3, 2])]
)
def test_our_cells_compute_what_paddles_do(ours, theirs, order):
    ours, theirs = ours(2, 4), theirs(2, 4)
    columns = np.arange(4 * len(order)).reshape(-1, 4)[order].ravel()
    theirs.weight_ih.set_value(ours.project.weight.numpy().T[columns])
    theirs.weight_hh.set_value(ours.weight.numpy().T[columns])
    theirs.bias_ih.set_value(ours.project.bias.numpy()[columns])
    theirs.bias_hh.set_value(np.zeros(len(columns), np.float32))
    layers = Recurrent(ours), Recurrent(theirs)
    outputs = [layer(as_tensors(History(*random_steps(layer)))).numpy() for layer in layers]
    np.testing.assert_allclose(*outputs, atol=1e-6)


def test_misuse_is_explained():
    with pytest.raises(UsageError, match=r"such as nn\.GRUCell"):
        Recurrent(nn.GRU(2, 4))
    with pytest.raises(UsageError, match="as its encoder"):
        Recurrent(nn.GRUCell(2, 4))(paddle.zeros([1, 2]))
    with pytest.raises(UsageError, match="Add --recurrent"):
        QModel(2, 3, last_action=True)
