import copy

import numpy as np
import torch
from torch import nn

from pipeline.models.normalisation import use_cross_iteration_norm


def network(weight, history=3):
    model = nn.Sequential(nn.Conv2d(1, 1, 1, bias=False), nn.BatchNorm2d(1, eps=1e-12))
    model[0].weight.data.fill_(weight)
    use_cross_iteration_norm(model, history)
    return model


def run(model, values):
    return model(torch.tensor(values).view(-1, 1, 1, 1)).flatten().detach().numpy()


def test_an_old_batch_is_corrected_to_first_order():
    model = network(2.0)
    run(model, [-1.0, 3.0])
    model[0].weight.data.fill_(2.5)
    # The old batch has E[x] = 1 and E[x^2] = 5. Its mean is 2 + 1 * 0.5, and its mean square 20 + 2 * 2 * 5 * 0.5.
    # The new outputs are 0 and 10: a mean of 5, and a mean square of 50.
    mean, square = (2.5 + 5) / 2, (30 + 50) / 2
    assert np.allclose(run(model, [0.0, 4.0]), (np.array([0, 10]) - mean) / np.sqrt(square - mean**2))


def test_an_impossible_correction_is_dropped():
    model = network(2.0)
    run(model, [-1.0, 3.0])
    model[0].weight.data.fill_(0.5)  # the corrected mean square is 20 - 30
    assert np.allclose(run(model, [0.0, 4.0]), [-1, 1])


def test_a_batch_beyond_the_history_is_forgotten():
    model = network(1.0, history=1)
    run(model, [100.0, 300.0])
    run(model, [0.0, 4.0])
    assert np.allclose(run(model, [0.0, 4.0]), [-1, 1])


def test_its_weights_run_as_plain_batch_norm():
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))
    crossed, images = copy.deepcopy(plain), torch.randn(2, 3, 8, 8)
    use_cross_iteration_norm(crossed, 3)
    for step in range(3):
        crossed(images + step).sum().backward()
    plain.load_state_dict(crossed.state_dict())
    assert plain[1].running_mean.abs().sum() > 0
    assert torch.equal(plain.eval()(images), crossed.eval()(images))
