import copy

import pytest
import safetensors.torch
import timm
import torch

from pipeline.core.errors import UserError
from pipeline.core.settings.params import Params
from pipeline.core.settings.training import ModelSettings
from pipeline.models.backbone import Backbone, widen_block
from pipeline.models.networks import build_network
from pipeline.models.pyramid import Fusion, plan_nodes
from pipeline.models.weights import load_weights, save_weights


def test_a_bifpn_layer():
    nodes, exits = plan_nodes(3, 1, cross_links=False)
    assert [(node.level, set(node.inputs)) for node in nodes] == [(1, {1, 2}), (0, {0, 3}), (1, {1, 3, 4}), (2, {2, 5})]
    assert exits == [4, 5, 6]


def test_cross_bifpn_differs_from_bifpn_by_the_paper_s_links():
    def links(cross_links):
        # Five inputs come first, then eight nodes a layer. A link is (from layer, to layer, from level, to level).
        nodes, _ = plan_nodes(5, 3, cross_links=cross_links)
        return {
            (source, index): ((source - 5) // 8, index // 8, nodes[source - 5].level, node.level)
            for index, node in enumerate(nodes)
            for source in node.inputs
        }

    plain, cross = links(False), links(True)
    assert sorted(cross[key] for key in cross.keys() - plain.keys()) == sorted([(0, 2, n, n) for n in (1, 2, 3)] * 2)
    assert sorted(plain[key] for key in plain.keys() - cross.keys()) == [(0, 1, n, n) for n in (1, 2, 3)]


def test_fusion_is_a_weighted_mean_with_no_negative_share():
    fusion = Fusion(3, ModelSettings())
    fusion.mix, fusion.shares.data = torch.nn.Identity(), torch.tensor([1.0, 3.0, -5.0])
    assert fusion([torch.tensor(4.0), torch.tensor(8.0), torch.tensor(99.0)]).item() == pytest.approx(7, abs=1e-3)


@pytest.mark.parametrize("position", [0, 1], ids=["stride 2", "stride 1"])
def test_a_widened_block_starts_out_computing_the_same(position):
    block = Backbone(ModelSettings(), False).stages[2][position].eval()
    wide, features = copy.deepcopy(block), torch.randn(1, block.conv_pw.in_channels, 16, 16)
    widen_block(wide)
    assert [layer.dilation[0] for layer in wide.conv_dw] == ([1, 1, 2], [1, 1])[position]
    assert torch.allclose(wide(features), block(features), atol=1e-5)


@pytest.mark.parametrize("wide", [False, True])
def test_frozen_stages_compute_the_same_with_their_norms_folded(wide):
    backbone, image = Backbone(ModelSettings(wide_mbconv=wide), False), torch.rand(2, 3, 64, 64) * 255
    backbone(image)  # moves the norms' statistics off their neutral start
    expected, names = backbone.eval()(image), set(backbone.state_dict())
    backbone.freeze(6)
    assert all(torch.allclose(*pair, atol=1e-4) for pair in zip(backbone.train()(image), expected, strict=True))
    assert set(backbone.state_dict()) == names


def test_folded_gates_compute_the_same_on_the_picture_that_they_were_fixed_on():
    image, backbones = torch.rand(1, 3, 64, 64) * 255, []
    for gated in (True, False):
        torch.manual_seed(0)
        backbones.append(Backbone(ModelSettings(squeeze_excite=gated), False, image).eval())
    assert not [name for name in backbones[1].state_dict() if ".se." in name]
    for expected, actual in zip(*(backbone(image) for backbone in backbones), strict=True):
        assert (actual - expected).abs().max() < 1e-3 * expected.abs().max()


def test_the_paper_s_preset_has_five_levels_and_mish_throughout():
    model = build_network(Params(preset="cross-d1-paper").model, ("helmet", "head")).eval()
    assert model(torch.zeros(1, 96, 160, 3, dtype=torch.uint8)).anchors[:, 2].unique().tolist() == [8, 16, 32, 64, 128]
    assert {type(module) for module in model.modules()} & {torch.nn.Mish, torch.nn.SiLU} == {torch.nn.Mish}


def test_a_new_class_extends_the_head_and_the_others_go_by_name(tmp_path):
    old, new = (
        build_network(ModelSettings(), ("helmet", "head")),
        build_network(ModelSettings(), ("head", "cap", "helmet")),
    )
    old.class_head.output.bias.data = torch.tensor([1.0, 2.0])
    fresh = new.class_head.output.bias[1].item()
    save_weights(old, tmp_path / "weights")
    load_weights(new, tmp_path / "weights")
    assert new.class_head.output.bias.tolist() == [2, fresh, 1]


def test_backbone_weights_come_from_a_local_file(tmp_path):
    state = timm.create_model("tf_efficientnet_b1").state_dict()
    safetensors.torch.save_file(state, tmp_path / "model.safetensors")
    assert torch.equal(
        Backbone(ModelSettings(), tmp_path / "model.safetensors").stem[0].weight, state["conv_stem.weight"]
    )
    with pytest.raises(UserError, match="backbone_weights"):
        Backbone(ModelSettings(), tmp_path / "missing.safetensors")
