"""The hand-written gradients and optimiser, held to torch's own."""

import numpy as np
import pytest
import torch

from rddl_transfer.runner.learning.learner import Learner
from rddl_transfer.runner.learning.network import Adam, Stack
from rddl_transfer.runner.methods.registry import METHOD_CLASSES
from rddl_transfer.runner.runs.bundle import Bundle
from rddl_transfer.runner.settings import Settings

STEPS = 40


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def test_the_backward_pass():
    stack, gradient = Stack(3, [5, 7, 6, 2], "cpu"), Stack(3, [5, 7, 6, 2], "cpu")
    stack.flat.copy_(noise(len(stack.flat)))
    features, upstream = noise(3, 9, 5, seed=1), noise(3, 9, 2, seed=2)
    layers = [[tensor.clone().requires_grad_() for tensor in layer] for layer in stack.layers]
    outputs = features
    for index, (weight, bias) in enumerate(layers):
        outputs = (outputs.relu() if index else outputs) @ weight + bias
    outputs.backward(upstream)
    stack.backward(stack.forward(features), upstream, gradient)
    torch.testing.assert_close(
        [list(layer) for layer in gradient.layers], [[tensor.grad for tensor in layer] for layer in layers]
    )


def test_adam():
    ours = noise(50)
    theirs = ours.clone().requires_grad_()
    optimiser, reference = Adam(ours, 0.01), torch.optim.Adam([theirs], 0.01)
    for step in range(1, 200):
        theirs.grad = noise(50, seed=step) * torch.logspace(-9, 2, 50)
        optimiser.step(theirs.grad, step)
        reference.step()
    torch.testing.assert_close(ours, theirs.detach())


def taken(values, batch):
    return values.gather(2, batch["action"].long())


def backup(next_values, batch):
    return batch["reward"] + batch["discount"] * (next_values + batch["next_mask"]).amax(2, keepdim=True)


def dqn_loss(batch, outputs, next_outputs):
    return (taken(outputs, batch) - backup(next_outputs, batch)).square().sum() / 2


def md_dqn_loss(batch, outputs, next_outputs):
    target = torch.maximum(backup(next_outputs, batch), batch["bound"])
    return (taken(outputs, batch) - target).square().sum() / 2


def plus_loss(batch, outputs, next_outputs):
    def q(outputs, of_source, gains):
        g, w, u, v, _ = outputs.split([outputs.shape[2] - 4, 1, 1, 1, 1], 2)
        return (1 - w).relu() * of_source.relu() + (1 - w - 0.5 * u).relu() * gains + v + 0.7 * g

    following = torch.maximum(
        q(next_outputs, batch["next_of_source"], batch["next_gains"]), batch["next_proven"]
    )
    following = following.minimum((batch["next_of_source"] + batch["next_gains"]).relu() + batch["ceiling"])
    g, k = outputs[..., :-4], outputs[..., -1:]
    target = backup(following, batch) - (1 - k) * batch["surprise"]
    error = taken(q(outputs, batch["of_source"], batch["gain"]), batch) - target
    pull = (250 / STEPS * error.square().mean(1, keepdim=True)).clamp(max=1 / g.shape[2]).detach()
    pull = pull * batch["features"].shape[2] / 3
    return (error.square().sum() + (pull * (0.7 * g).square()).sum()) / 2


@pytest.mark.parametrize(
    ("name", "loss"), [("dqn", dqn_loss), ("md-dqn", md_dqn_loss), ("md-dqn-plus", plus_loss)]
)
def test_each_methods_gradient(compiled, name, loss):
    method = METHOD_CLASSES[name](Bundle.of(compiled("powergen", "negative")).problem())
    learner = Learner(method, Settings(evaluation_episodes=32), range(2), episodes=5)
    learner.advance(STEPS)
    with torch.inference_mode():
        batch = learner.replay.sample(STEPS, np.random.default_rng(0).random((2, 64)))
    # The first seed's outputs close some gates, and the second's are as at the start of training.
    sizes = torch.tensor([1.0, 0.01]).view(2, 1, 1)
    outputs, next_outputs = (noise(2, 64, method.outputs, seed=seed) * sizes for seed in (1, 2))
    outputs.requires_grad_()
    batch = {key: value.clone() for key, value in batch.items()}
    highest = learner.replay.fields["reward"].max(axis=1, keepdims=True, initial=0)
    batch["ceiling"] = torch.from_numpy(highest) / (1 - learner.problem.objective.discount)
    loss(batch, outputs, next_outputs).backward()
    with torch.inference_mode():
        ours = method.loss_gradient(batch, outputs.detach().clone(), next_outputs.clone())
    torch.testing.assert_close(ours, outputs.grad, rtol=1e-4, atol=1e-4)
