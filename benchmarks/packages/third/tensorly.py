"""TensorLy: tensor algebra and decompositions."""

import numpy as np
import tensorly
from packages import at
from tensorly import decomposition, metrics, tenalg

RNG = np.random.default_rng(0)
TENSOR = RNG.normal(size=(4, 5, 3))
FACTORS = [RNG.normal(size=(size, 2)) for size in TENSOR.shape]


@at(0.6, 0.3)
def canonical_reconstruction(p):
    return tensorly.norm(tensorly.cp_to_tensor((p, FACTORS)) - TENSOR)


@at(0.6, 0.3, -0.5)
def mode_products(p):
    return np.sum(tenalg.multi_mode_dot(TENSOR, [FACTORS[0].T, p], modes=[0, 2]) ** 2)


@at(1.2, 0.7, 0.4)
def tensor_train_error(p):
    return metrics.RMSE(tensorly.tt_to_tensor(decomposition.tensor_train(TENSOR * p, [1, 2, 2, 1])), TENSOR * p)


@at(0.6, 0.3)
def khatri_rao(p):
    return np.sum((tensorly.unfold(TENSOR, 0) @ tenalg.khatri_rao([FACTORS[1] + p, FACTORS[2]])) ** 2)
