"""from_torch either carries a module's behaviour over, or refuses it by name."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from ganglion_tools import GanglionError
from ganglion_tools.pytorch import from_torch
from harness import read
from torch import nn
from torch.nn import utils
from torch.nn.utils import prune


def conv():
    return nn.Conv2d(2, 2, 1)


def changed(module, change):
    change(module)
    return module


def spy(*_):
    pass


def tied(share):
    first, second = conv(), conv()
    second.weight = share(first.weight)
    return [first, second]


class Doubled(nn.Conv2d):
    def forward(self, x):
        return 2 * super().forward(x)


class Centred(nn.Conv2d):
    def _conv_forward(self, x, weight, bias):
        return super()._conv_forward(x, weight - weight.mean(), bias)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


REFUSED = {
    "model.0, a Conv2d: Ganglion has only dilation=1": [nn.Conv2d(2, 2, 3, dilation=2)],
    "model.1, a GELU: .*approximate='tanh'": [conv(), nn.GELU()],
    "model.0.0, a Softmax: Ganglion has no such layer": [nn.Sequential(nn.Softmax(1))],
    "Flatten before": [nn.Linear(6, 2)],
    "only for a dense layer": [nn.Flatten(), nn.BatchNorm1d(72)],
    "all of a sample's values": [nn.LayerNorm(6)],
    "model.2, a Tanh": [nn.MaxPool2d(2), nn.ReLU(), nn.Tanh()],
    "return_indices=False": [nn.MaxPool2d(2, return_indices=True)],
    "no layers": [nn.Identity()],
    "model.0, a Conv2d: .*remove_spectral_norm": [utils.spectral_norm(conv())],
    "remove_weight_norm": [utils.weight_norm(conv())],
    "pruning": [prune.l1_unstructured(conv(), "weight", 0.5)],
    "parametrization .SpectralNorm of weight": [utils.parametrizations.spectral_norm(conv())],
    "model.1, a ReLU: .*forward hook spy": [
        conv(),
        changed(nn.ReLU(), lambda each: each.register_forward_hook(spy)),
    ],
    "model.0, a Sequential: .*forward pre-hook spy": [
        changed(nn.Sequential(conv()), lambda each: each.register_forward_pre_hook(spy))
    ],
    "backward hook spy": [changed(conv(), lambda each: each.register_full_backward_hook(spy))],
    "hook on its bias": [changed(conv(), lambda each: each.bias.register_hook(spy))],
    "its bias is frozen": [changed(conv(), lambda each: each.bias.requires_grad_(False))],
    "lazy": [nn.LazyConv2d(2, 1)],
    "model.0.weight and model.1.weight are tied": tied(lambda weight: weight),
    "model.1.weight are tied": tied(lambda weight: nn.Parameter(weight.transpose(0, 1))),
    "model.0.* and model.1.* are tied": [conv()] * 2,
    "are tied": [nn.BatchNorm2d(2, affine=False)] * 2,
    "a Doubled: .*its own forward; use a plain Conv2d": [Doubled(2, 2, 1)],
    "its own _conv_forward": [Centred(2, 2, 1)],
    "a Residual: .*its own forward": [Residual(conv())],
    "a Conv2d: .*its own forward": [changed(conv(), lambda each: setattr(each, "forward", spy))],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_would_be_lost_is_refused_by_name(cause):
    with pytest.raises(GanglionError, match=cause):
        from_torch(nn.Sequential(*REFUSED[cause]), [2, 6, 6], "model")
    assert not Path("model").exists()


def test_a_global_hook_and_a_shape_of_two_sizes_are_refused():
    model = nn.Sequential(nn.Flatten(), nn.Linear(4, 2))
    with pytest.raises(GanglionError, match="input_shape"):
        from_torch(model, [2, 2], "model")
    hook = nn.modules.module.register_module_forward_hook(spy)
    with hook, pytest.raises(GanglionError, match="global forward hook"):
        from_torch(model, 4, "model")


def test_numpy_numbers_give_the_same_job():
    def job(whole, real):
        model = nn.Sequential(
            nn.Conv2d(whole(2), whole(3), (whole(3), whole(1)), whole(1), "same"),
            nn.BatchNorm2d(whole(3), momentum=real(0.25)),
            nn.MaxPool2d(whole(2), dilation=[whole(1), whole(1)]),
            *(nn.Flatten(), nn.Dropout(real(0.5)), nn.Linear(whole(27), whole(4))),
        )
        return from_torch(model, [whole(2), 6, 6], whole.__name__).read_text()

    assert job(np.int64, np.float32) == job(np.int32, np.float64) == job(int, float)


def test_plain_subclasses_shared_activations_and_removed_norms_are_carried_over():
    class Square(nn.Linear):
        """Changes only how it is made."""

        def __init__(self, width):
            super().__init__(width, width)

        def reset_parameters(self):
            nn.init.eye_(self.weight)
            nn.init.ones_(self.bias)

    class Block(nn.Sequential):
        pass

    relu = nn.ReLU()
    normed = utils.remove_weight_norm(utils.weight_norm(nn.Linear(3, 2)))
    model = Block(Square(3), relu, normed, relu)
    # Neighbours in one buffer are not tied.
    with torch.no_grad():
        flat = utils.parameters_to_vector(model.parameters())
    utils.vector_to_parameters(flat, model.parameters())
    layers = tomllib.loads(from_torch(model, 3, "model").read_text())["layer"]
    assert layers == [{"type": "dense", "size": size, "activation": "relu"} for size in (3, 2)]
    weights = read("model/weights.h5")
    assert (weights["layers/layer1/weight"] == np.eye(3)).all()
    assert (weights["layers/layer2/weight"] == normed.weight.detach().float().numpy()).all()
