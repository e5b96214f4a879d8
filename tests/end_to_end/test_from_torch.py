"""from_torch either carries a module's behaviour over, or refuses it by name."""

import copy
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.fx
from ganglion_tools import GanglionError
from ganglion_tools.pytorch import from_torch, load_into
from harness import read, run, sets, train, write_arrays
from torch import nn
from torch.nn import functional, utils
from torch.nn.utils import prune
from torch_models import Forward, parameter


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


def calling(function):
    return [conv(), Forward(lambda _, x: function(x))]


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
    "model.0, a MaxPool2d: Ganglion has only dilation=1": [nn.MaxPool2d(2, dilation=2)],
    "model.1, a ELU: .*alpha=1": [conv(), nn.ELU(0.5)],
    "ceil_mode": [nn.MaxPool2d(4, ceil_mode=True)],
    "count_include_pad": [nn.AvgPool2d(3, padding=1, count_include_pad=False)],
    "model.0, a ConstantPad2d: .*no constant but 0": [nn.ConstantPad2d(1, 2.0)],
    "no negative size": [nn.ZeroPad2d(-1)],
    "whole factors": [nn.Upsample(scale_factor=1.5)],
    "bicubic": [nn.Upsample(scale_factor=2, mode="bicubic")],
    "a Dropout3d: .*number of axes": [nn.Dropout3d()],
    "momentum=None": [nn.BatchNorm2d(2, momentum=None)],
    "track_running_stats": [nn.BatchNorm2d(2, track_running_stats=False)],
    "model.1, a Forward: .*detach": calling(lambda x: x + x.detach()),
    "branch on its data": calling(lambda x: x if x.mean((2, 3)) else -x),
    "even steps": calling(lambda x: x[:, :, [0, 1, 3]]),
    "mixes the samples": calling(lambda x: x - x.mean(0)),
    "mixes the samples, or": calling(lambda x: x.flip(0)),
    "a part was changed in place": calling(lambda x: (x[:, :1].relu_(), x)[1]),
    "depends on chance, through randn": calling(lambda x: x + torch.randn(6).float()),
    "only as stochastic depth": calling(lambda x: x * x.new_empty(len(x), 1, 1, 1).bernoulli_(0.5)),
    "min_val=0": [nn.Hardtanh()],
    "model.0.a as a constant": [Forward(lambda m, x: x * m.a + m.a.detach(), a=parameter(6))],
    "of the shape .positions.": [nn.Embedding(5, 3)],
    "batch as the first axis": calling(lambda x: x.view(-1, 36)),
    "size of the batch": calling(lambda x: x / len(x)),
    "ignores train": calling(functional.dropout),
    "without gradients": calling(torch.no_grad()(torch.relu)),
    "through the result of a dropout": [Forward(lambda m, x: m.d(x).relu_() + x, d=nn.Dropout())],
    "must divide its input": [nn.AdaptiveAvgPool2d(4)],
    "return a tensor": calling(lambda x: (x, [x])),
    "depends on train": [conv(), Forward(lambda m, x: x if m.training else x.sigmoid())],
    "computed from a parameter": [
        Forward(lambda m, x: x * m.a.exp(), a=nn.Parameter(torch.ones(())))
    ],
    "changes 0.c.bias": [Forward(lambda m, x: (m.c.bias.data.add_(1), m.c(x))[1], c=conv())],
    "model.0.c.* and its use number 2 are tied": [Forward(lambda m, x: m.c(m.c(x)), c=conv())],
    "model.0.0, a Softmax: Ganglion has no such layer": [nn.Sequential(nn.Softmax(1))],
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
    "a Centred: .*computed from a parameter": [Centred(2, 2, 1)],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_would_be_lost_is_refused_by_name(cause):
    with pytest.raises(GanglionError, match=cause):
        from_torch(nn.Sequential(*REFUSED[cause]), [2, 6, 6], "model")
    assert not Path("model").exists()


def attending(**keys):
    attention = nn.MultiheadAttention(4, 2, batch_first=True)
    return Forward(lambda m, x: m.a(x, x, x, **keys)[0], a=attention)


def with_lstm(function, **keys):
    return Forward(lambda m, x: function(m.lstm, x), lstm=nn.LSTM(4, 4, batch_first=True, **keys))


REFUSED_ON_SEQUENCES = {
    "batch_first=True": Forward(lambda m, x: m.gru(x)[0], gru=nn.GRU(4, 4)),
    "last cell state": with_lstm(lambda lstm, x: lstm(x)[1][1][0]),
    "state of zeros": with_lstm(lambda lstm, x: lstm(x, [torch.ones(1, len(x), 4).float()] * 2)[0]),
    "proj_size=0": with_lstm(lambda lstm, x: lstm(x)[0], proj_size=2),
    "no mask but the causal": attending(attn_mask=torch.eye(3, dtype=torch.bool)),
    "weights of an attention": Forward(lambda m, x: m.a(x, x, x)[1], a=attending().a),
}


@pytest.mark.parametrize("cause", REFUSED_ON_SEQUENCES)
def test_what_a_sequence_would_lose_is_refused(cause):
    with pytest.raises(GanglionError, match=cause):
        from_torch(REFUSED_ON_SEQUENCES[cause], [3, 4], "model")


def test_a_refusal_lists_every_missing_operator_with_its_modules():
    model = nn.Sequential(conv(), nn.Mish(), conv(), nn.Sequential(nn.Softsign(), nn.Mish()))
    with pytest.raises(GanglionError) as refusal:
        from_torch(model, [2, 6, 6], "model")
    mish, softsign = str(refusal.value).splitlines()
    assert mish.startswith("model.1, a Mish: ") and mish.endswith("mish (also in model.3.1)")
    assert softsign.startswith("model.3.0, a Softsign: ") and softsign.endswith(": softsign")


def test_a_global_hook_and_a_shape_of_five_sizes_are_refused():
    model = nn.Sequential(nn.Flatten(), nn.Linear(4, 2))
    with pytest.raises(GanglionError, match="input_shape"):
        from_torch(model, [2, 2, 1, 1, 1], "model")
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


def residual(m, x):
    x = m.pool(functional.relu(m.norm(m.stem(x)), inplace=True))
    out = m.block(x)
    out += x
    out.relu_()
    gate = torch.sigmoid(m.gate(functional.adaptive_avg_pool2d(out, 1)))
    out = out * gate - 0.5 * x + out.mean((2, 3))[:, :, None, None].expand_as(x)
    return m.fc(functional.dropout(out.view(out.size(0), -1), 0, m.training))


def aliased(m, x):
    """Every view of `a` changes with it, and its clone does not."""
    a = m.first(x)
    view, clone = a.flatten(1), a.clone()
    a *= clone.tanh()
    view.add_(torch.ones_like(view).add_(clone.flatten(1)))
    return m.fc(torch.cat([view, torch.flatten(clone, 1), (1 - a).reshape(-1, 72) / 4], dim=-1))


def u_net(m, x):
    skip = functional.gelu(m.norm(m.down(functional.pad(x, [1] * 6, mode="circular"))))
    low = m.low(functional.avg_pool3d(skip, 2))
    near = functional.interpolate(low, size=skip.shape[2:], mode="trilinear", align_corners=False)
    return m.out(torch.cat((m.up(low), near, skip * m.mask(skip)), 1)) + x


MODELS = {
    "residual": lambda: (
        [3, 8, 8],
        Forward(
            residual,
            stem=nn.Conv2d(3, 4, 3, padding=1, bias=False),
            norm=nn.BatchNorm2d(4),
            pool=nn.MaxPool2d(3, 2, 1),
            block=Residual(Doubled(4, 4, 3, padding=2, dilation=2, groups=2), nn.LeakyReLU(0.1)),
            gate=nn.Conv2d(4, 4, 1),
            fc=nn.Linear(64, 5),
            unused=nn.Linear(1, 1),
        ),
    ),
    "aliased": lambda: ([2, 6, 6], Forward(aliased, first=conv(), fc=nn.Linear(216, 3))),
    "u-net": lambda: (
        [1, 4, 6, 4],
        Forward(
            u_net,
            down=nn.Conv3d(1, 4, 3, bias=False),
            norm=nn.InstanceNorm3d(4),
            low=nn.Conv3d(4, 2, 2, padding="same", padding_mode="circular"),
            up=nn.ConvTranspose3d(2, 3, 2, 2),
            mask=nn.Conv3d(4, 1, 1),
            out=nn.Conv3d(9, 1, 1),
        ),
    ),
    "signal": lambda: (
        [2, 12],
        nn.Sequential(
            *(nn.SiLU(), nn.Conv1d(2, 4, 3), nn.GroupNorm(2, 4), nn.ELU(), nn.Softplus()),
            *(
                nn.Dropout(0),
                nn.ReLU(True),
                nn.AdaptiveAvgPool1d(20),
                nn.AdaptiveMaxPool1d(4),
                nn.Flatten(),
            ),
            *(nn.LayerNorm(16), nn.Unflatten(1, (8, 2)), nn.ConvTranspose1d(8, 2, 3)),
        ),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_step_of_an_imported_module_is_pytorchs(name):
    torch.manual_seed(0)
    shape, model = MODELS[name]()
    x = torch.randn(6, *shape).float()
    y = torch.randn_like(model.float()(x))
    write_arrays("data.h5", x=x.numpy(), y=y.numpy())
    before = copy.deepcopy(model.eval())
    job = from_torch(model, shape, "model")
    assert not model.training and torch.equal(model(x), before(x))
    keys = {"steps": 1, "lr": 0.1, "loss": "mse"}
    train("run", *sets(data={"train": "data.h5"}, train=keys), job=job, ranks=2)
    load_into(model, "run/latest.h5")

    before.double().train()
    functional.mse_loss(before(x.double()), y.double()).backward()
    torch.optim.SGD(before.parameters(), 0.1).step()
    for key, values in model.state_dict().items():
        if values.is_floating_point():
            assert torch.allclose(values.double(), before.state_dict()[key], atol=1e-5), key
    run("predict", "run", "data.h5", "--out", "out.h5", "--keep-shape")
    assert np.allclose(read("out.h5")["output"], model(x).detach(), atol=1e-5)


def test_a_module_from_torch_fx_gives_the_same_job():
    shape, model = MODELS["signal"]()
    jobs = [from_torch(model, shape, "a"), from_torch(torch.fx.symbolic_trace(model), shape, "b")]
    plain, traced = (tomllib.loads(job.read_text())["layer"] for job in jobs)
    assert plain == [{k: v for k, v in each.items() if k != "name"} for each in traced]


def test_layers_have_their_modules_names_and_a_module_that_does_not_fit_is_left_alone():
    shape, model = MODELS["residual"]()
    job = from_torch(model, shape, "model")
    layers = tomllib.loads(job.read_text())["layer"]
    assert [each["name"] for each in layers[:3]] == ["stem", "norm", "pool"]
    train("run", *sets(data={"synthetic": 4}, train={"lr": 0.1}), job=job)
    model.fc, stem = nn.Linear(64, 6), model.stem.weight.clone()
    with pytest.raises(GanglionError, match=r"model.fc, a Linear: .*\[6, 64\].*\[5, 64\]"):
        load_into(model, "run")
    assert torch.equal(model.stem.weight, stem)


@pytest.mark.parametrize(
    ("module", "shape"),
    [
        (nn.MaxPool2d(3, 1, 1), [4, 6]),
        (nn.AvgPool2d(3, 1, 1), [4, 6]),
        (nn.MaxPool3d(3, 1, 1), [4, 6, 6]),
        (nn.AvgPool3d(3, 1, 1), [4, 6, 6]),
        (nn.MaxPool1d(3, 1, 1), [6]),
        (nn.AdaptiveAvgPool1d(3), [6]),
        (nn.AdaptiveAvgPool2d((2, 6)), [4, 6]),
        (nn.AdaptiveMaxPool3d((2, 12, 12)), [4, 6, 6]),
    ],
)
def test_a_pool_that_reaches_over_the_channels_is_refused(module, shape):
    with pytest.raises(GanglionError, match="Pool.d: .*over the channels"):
        from_torch(nn.Sequential(module), shape, "model")


def test_shapes_that_do_not_fit_the_arguments_of_forward_are_refused():
    for shape in (3, {"input1": 3}, {"input1": 3, "second": 3}):
        with pytest.raises(GanglionError, match="a Bilinear: .*input1, input2.*a dict"):
            from_torch(nn.Bilinear(3, 3, 2), shape, "model")
    for shape in ([[3], [3]], [(3,), (1, 3)], [2.5], None):
        with pytest.raises(GanglionError, match="input_shape .*one input"):
            from_torch(nn.Linear(3, 2), shape, "model")


def test_a_link_in_the_folder_is_not_written_through():
    Path("model").mkdir()
    Path("model/weights.h5").symlink_to("../elsewhere.h5")
    with pytest.raises(GanglionError, match="already has"):
        from_torch(nn.Linear(3, 2), 3, "model")
