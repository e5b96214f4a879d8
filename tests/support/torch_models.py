"""Small forms of the PyTorch modules that people bring. Each entry gives the shape of the input, or
a dict of shapes, and the module."""

from functools import partial

import torch
from torch import nn
from torch.nn import functional
from torchvision.models import convnext, efficientnet, mobilenetv2, mobilenetv3, resnet
from torchvision.models.vision_transformer import VisionTransformer

VOCABULARY = 11


class Forward(nn.Module):
    """A module whose forward is function(module, inputs)."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x=None, **named):
        return self.function(self, **named) if x is None else self.function(self, x)


class Tokens(int):
    """The number of positions of an input that holds tokens."""


def parameter(*shape):
    return nn.Parameter(torch.randn(shape))


def resnet50():
    """The first of its stages, and the start of the second."""
    model = resnet.ResNet(resnet.Bottleneck, [2, 1, 1, 1], num_classes=5, width_per_group=4)
    model.layer3, model.layer4, model.fc = nn.Identity(), nn.Identity(), nn.Linear(512, 5)
    return [3, 24, 24], model


def mobilenet_v2():
    blocks = [[1, 8, 1, 1], [3, 16, 2, 2]]
    return [3, 12, 12], mobilenetv2.MobileNetV2(5, 0.25, blocks, dropout=0)


def mobilenet_v3():
    block = partial(mobilenetv3.InvertedResidualConfig, dilation=1, width_mult=1)
    blocks = [block(8, 3, 8, 8, True, "RE", 2), block(8, 5, 24, 8, True, "HS", 1)]
    return [3, 16, 16], mobilenetv3.MobileNetV3(blocks, 16, 5, dropout=0)


def efficient_net(rate=0):
    blocks = [efficientnet.MBConvConfig(3, 3, 2, 8, 8, 2)]
    blocks.append(efficientnet.FusedMBConvConfig(2, 3, 1, 8, 8, 1))
    return [3, 16, 16], efficientnet.EfficientNet(blocks, rate, rate, 5, last_channel=16)


def conv_next(rate=0):
    blocks = [convnext.CNBlockConfig(6, 10, 2), convnext.CNBlockConfig(10, None, 1)]
    return [3, 16, 24], convnext.ConvNeXt(blocks, rate, layer_scale=0.5, num_classes=5)


def vit(rate=0):
    model = VisionTransformer(12, 4, 2, 3, 12, 20, rate, rate, num_classes=5)
    nn.init.normal_(model.heads.head.weight, std=0.2)
    return [3, 12, 12], model


def encoder():
    def forward(m, x):
        places = torch.arange(x.shape[1])
        x = m.words(x) * 2 + m.places(places) + torch.sin(places[:, None] * m.rates)
        mask = nn.Transformer.generate_square_subsequent_mask(len(places)).to(x.dtype)
        return m.out(m.causal(m.encoder(x).transpose(0, 1), mask).mean(0))

    model = Forward(
        forward,
        words=nn.Embedding(VOCABULARY, 12, padding_idx=0),
        places=nn.Embedding(9, 12),
        encoder=nn.TransformerEncoder(nn.TransformerEncoderLayer(12, 2, 7, 0, batch_first=True), 2),
        causal=nn.TransformerEncoderLayer(12, 3, 9, 0, "gelu", norm_first=True),
        out=nn.Linear(12, 3),
    )
    model.register_buffer("rates", torch.rand(12))
    return Tokens(7), model


def translator():
    def forward(m, source, target):
        mask = torch.ones(4, 4, dtype=torch.bool).triu(1)
        return m.out(m.both(m.source(source), m.target(target), tgt_mask=mask))

    return {"source": Tokens(6), "target": Tokens(4)}, Forward(
        forward,
        source=nn.Embedding(VOCABULARY, 8),
        target=nn.Embedding(VOCABULARY, 8),
        both=nn.Transformer(8, 2, 1, 1, 10, 0, batch_first=True),
        out=nn.Linear(8, 3),
    )


def attention():
    def forward(m, x):
        x = m.own(x + m.place, x + m.place, x)[0]
        memory = x[:, 1:, :5]
        x = m.cross(m.queries.expand(len(x), -1, -1), memory, memory, need_weights=False)[0]
        if hasattr(functional, "scaled_dot_product_attention"):
            q, k, v = m.qkv(x).reshape(len(x), 3, 3, 2, 4).permute(2, 0, 3, 1, 4)
            x = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = functional.scaled_dot_product_attention(x, k[:, :, 1:], v[:, :, 1:], scale=0.3)
        return x.flatten(1)

    return [5, 8], Forward(
        forward,
        place=parameter(5, 8),
        queries=parameter(1, 3, 8),
        own=nn.MultiheadAttention(8, 2, batch_first=True),
        cross=nn.MultiheadAttention(8, 4, kdim=5, vdim=5, bias=False, batch_first=True),
        qkv=nn.Linear(8, 24),
    )


def lstm():
    def forward(m, x):
        outputs, (last, _) = m.lstm(m.words(x))
        return m.out(torch.cat([outputs[:, -1], last[-1], last[0]], 1))

    return Tokens(6), Forward(
        forward,
        words=nn.Embedding(VOCABULARY, 5),
        lstm=nn.LSTM(5, 7, 2, batch_first=True, bidirectional=True),
        out=nn.Linear(28, 3),
    )


def gru():
    def forward(m, x):
        outputs, _ = m.first(m.conv(x).permute(2, 0, 1))
        return m.out(m.second(outputs)[1].squeeze(0))

    return [2, 9], Forward(
        forward,
        conv=nn.Conv1d(2, 4, 3, padding=1, padding_mode="replicate"),
        first=nn.GRU(4, 6, bidirectional=True),
        second=nn.GRU(12, 9, bias=False),
        out=nn.Linear(9, 3),
    )


def super_resolution():
    def forward(m, x):
        value, gate = m.first(x).chunk(2, 1)
        x = functional.pixel_shuffle(value * functional.hardsigmoid(gate), 2) * (1 + m.scale)
        x = m.mix(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) - x.mean(1, keepdim=True)
        x = functional.pixel_unshuffle(functional.pad(x, [0, 2, 1, 1]), 2)
        return m.drop(x[:, :, 1:, ::2].flip(3))

    return [2, 5, 4], Forward(
        forward,
        first=nn.Conv2d(2, 16, 3, padding=1, padding_mode="reflect"),
        scale=parameter(2, 1, 1),
        mix=nn.Linear(2, 3),
        drop=nn.Dropout2d(0),
    )


def named():
    def forward(m, image, facts, words):
        parts = [m.conv(image).relu().mean((2, 3)), m.facts(facts).tanh(), m.bag(words)]
        hidden = m.hidden(torch.cat(parts, 1))
        return {"price": m.price(hidden.relu()), "hidden": hidden}

    return {"image": [2, 5, 5], "facts": 4, "words": Tokens(3)}, Forward(
        forward,
        conv=nn.Conv2d(2, 3, 3),
        facts=nn.Linear(4, 5),
        bag=nn.EmbeddingBag(VOCABULARY, 6),
        hidden=nn.Linear(14, 7),
        price=nn.Linear(7, 1),
    )


MODELS = {
    each.__name__: each
    for each in (
        *(resnet50, mobilenet_v2, mobilenet_v3, efficient_net, conv_next, vit, encoder),
        *(translator, attention, lstm, gru, super_resolution, named),
    )
}
