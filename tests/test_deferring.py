import subprocess
import sys

from support import needs_compiler

PROGRAM = """
import sys
from parlkit import engine
import numpy as np, paddle
from parlkit.deferring import _DEFERRED

assert not set(_DEFERRED) & set(sys.modules), set(_DEFERRED) & set(sys.modules)
early = paddle.vision

density = engine.Engine("compiled").function(lambda x: paddle.distribution.Normal(x * 0, x * 0 + 1).log_prob(x))
assert abs(density(np.zeros(2, np.float32))[0] + np.log(2 * np.pi) / 2) < 1e-6

from paddle.vision.models import LeNet
assert early.LeNet is LeNet and "LeNet" in dir(early) and early.__all__ == paddle.vision.__all__
early.mark = 1
assert paddle.vision.mark == 1
assert paddle.einsum("ij,jk,kl->", *[paddle.ones([2, 2])] * 3).item() == 16
import http.client
http.client.HTTPSConnection("localhost")  # it builds a TLS context, and connects to nothing
assert callable(paddle.utils.cpp_extension.load)
"""


@needs_compiler
def test_parts_of_paddle_are_put_off_and_work_when_used():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
