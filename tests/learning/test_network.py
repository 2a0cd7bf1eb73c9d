"""The network as a kernel and in PyTorch, and how a policy acts with it."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from learning_tools import lively_weights

import terrarium
from terrarium.lab.training.modulation import modulate, modulate_plainly
from terrarium.lab.training.muon import Muon
from terrarium.lab.training.network import FilmNetwork
from terrarium.systems.policy.forward import pack_layers, score
from terrarium.systems.policy.learned import NetworkPolicy
from terrarium.systems.policy.policy_file import Card, Weights


def kernel_scores(weights, seen):
    out = np.empty((len(seen), len(weights.card.actions)), np.float32)
    columns = np.arange(seen.shape[1], dtype=np.int32)
    score(0, len(seen), out, pack_layers(weights), seen, np.arange(len(seen)), columns)
    return out


def test_the_survival_network_has_55343_parameters():
    assert sum(p.numel() for p in FilmNetwork(lively_weights()).parameters()) == 55_343


def test_a_forward_pass_by_hand():
    card = Card(blocks={"genome": 1, "needs": 1}, actions=["E", "W"], previous_actions=[], width=1)
    tensors = {name: np.zeros(shape, np.float32) for name, shape in card.shapes().items()}
    tensors["genome.weight"][0] = 2
    tensors["film.weight"][:, 0] = [1, 3, -0.5, 1]  # scale, shift, scale, shift
    tensors["first.weight"][:], tensors["first.bias"][:] = 2, -1
    tensors["second.weight"][:] = 4
    tensors["head.weight"][:, 0], tensors["head.bias"][:] = [1, -1], [0, 0.5]
    # A gene of 0.5 gives the code 1. From 3: (2·3 − 1)·2 + 3 = 13, then 4·13·0.5 + 1 = 27.
    # From −2: (−5)·2 + 3 is below zero, so the second layer gives only its shift.
    seen = np.array([[3, 0.5], [-2, 0.5]], np.float32)
    assert kernel_scores(Weights(card, tensors), seen).tolist() == [[27, -26.5], [1, -0.5]]


@settings(max_examples=15)
@given(st.integers(1, 140), st.integers(0, 3), st.integers(1, 140), st.integers(1, 70))
def test_the_kernel_agrees_with_pytorch_at_any_size(features, genes, width, rows):
    blocks = {"needs": features} | ({"genome": genes} if genes else {})
    card = Card(blocks=blocks, actions=list("abcdefghijklmnopq"), previous_actions=[], width=width)
    random = np.random.default_rng(rows)
    weights = Weights(
        card, {n: random.normal(0, 0.4, s).astype(np.float32) for n, s in card.shapes().items()}
    )
    seen = random.random((rows, features + genes), np.float32)
    inputs = torch.from_numpy(seen).split([features, genes], dim=1)
    expected = FilmNetwork(weights)(*inputs, torch.arange(rows)).detach().numpy()
    np.testing.assert_allclose(kernel_scores(weights, seen), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.03)])
def test_the_fused_film_step_has_the_gradients_of_the_plain_one(dtype, tolerance):
    torch.manual_seed(0)
    sums, film = torch.randn(50, 20).to(dtype), torch.randn(7, 40).to(dtype)
    agents, upstream = torch.randint(7, (50,)), torch.randn(50, 20).to(dtype)
    results = []
    for step, kind in (modulate, dtype), (modulate_plainly, torch.float32):
        inputs = [each.to(kind).requires_grad_() for each in (sums.clone(), film.clone())]
        hidden = step(*inputs, agents)
        results.append([hidden, *torch.autograd.grad(hidden, inputs, upstream.to(kind))])
    for fused, plain in zip(*results, strict=True):
        torch.testing.assert_close(fused.float(), plain, atol=tolerance, rtol=tolerance)


def test_an_infinite_input_spoils_only_its_own_row():
    weights = lively_weights(width=20)
    seen = np.random.default_rng(0).random((40, 161), np.float32)
    clean = kernel_scores(weights, seen)
    seen[3, 7] = np.inf
    np.testing.assert_array_equal(
        np.delete(kernel_scores(weights, seen), 3, 0), np.delete(clean, 3, 0)
    )


def stepped(gradients):
    matrices = [torch.zeros_like(gradient) for gradient in gradients]
    for matrix, gradient in zip(matrices, gradients, strict=True):
        matrix.grad = gradient
    muon = Muon(matrices, torch.float32)
    muon.param_groups[0]["lr"] = 1
    muon.step()
    return matrices


def test_muon_moves_a_matrix_the_same_alone_and_among_others():
    torch.manual_seed(0)
    gradients = [torch.randn(shape) * shape[0] for shape in [(8, 20), (8, 8), (11, 8), (8, 50)]]
    for together, gradient in zip(stepped(gradients), gradients, strict=True):
        torch.testing.assert_close(together, stepped([gradient])[0], atol=1e-4, rtol=0)
        assert (together * gradient).sum() < 0


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_muon_evens_out_singular_values(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * torch.logspace(0, 1, shape[1])
    values = torch.linalg.svdvals(stepped([matrix])[0])
    assert 0.6 < values.min() <= values.max() < 1.25


@pytest.mark.parametrize("acting", ["sampled", "argmax"])
def test_a_world_plays_the_same_alone_in_a_batch_and_on_threads(acting):
    weights = lively_weights(acting=acting)
    alone = terrarium.Simulation(seed=7, policy=NetworkPolicy(weights, "lively"))
    batch = terrarium.Batch(
        alone.scenario, range(20), policy=NetworkPolicy(weights, "lively"), threads=2
    )
    for _ in range(30):
        alone.step()
        batch.step()
    assert batch.world.view(7).hash() == alone.state_hash()


def test_sampling_follows_the_masked_softmax():
    card = Card(blocks={"needs": 4}, actions=["E", "EAT", "W", "DRINK"], previous_actions=[])
    weights = Weights.initial(card, 0)
    weights.tensors["head.weight"][:] = 0
    weights.tensors["head.bias"][:] = np.log([1, 50, 3, 50])
    dry = {"food.count": 0, "world.lakes.count": 0, "agents.settlers.count": 4000}
    policy = NetworkPolicy(weights, "biased")
    sim = terrarium.Simulation(policy=policy, overrides=dry)
    sim.batch.observe()
    values = policy.action_values(sim.batch.policies.percepts(0, slice(None)))
    assert values[0].tolist() == pytest.approx([0, 0, 0.25, 0, 0, 0, 0.75, *[0] * 8])
    sim.step()
    counts = np.bincount(sim.state().agents["Action"]["code"], minlength=15)
    assert counts[2] + counts[6] == 4000
    assert counts[2] == pytest.approx(1000, abs=100)


def test_untrained_obeys_the_mask_and_fits_any_scenario():
    sim = terrarium.Simulation(policy="untrained", overrides={"perception.nearest": 2})
    for _ in range(20):
        masks = sim.action_masks
        sim.step()
        assert masks[np.arange(30), sim.state().agents["Action"]["code"]].all()
