import pytest
import torch
from torch import nn

import paretosweep as ps
from tests.conftest import inline

peft = pytest.importorskip("peft")
transformers = pytest.importorskip("transformers")
IDS = torch.arange(48).view(8, 6) % 11


def classifier():
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=11, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8
    )
    return transformers.BertForSequenceClassification(config)


def problem(kind):
    def model():
        network = classifier()
        if kind != "whole":
            network = peft.get_peft_model(network, peft.LoraConfig(task_type="SEQ_CLS", r=2))
        if kind == "unfrozen":
            network.bert.pooler.requires_grad_(True)
        return nn.ModuleDict({"network": network})

    def step(model, ids):
        logits = model["network"](ids).logits
        return {"a": (logits - 1).square().mean(), "b": logits.square().mean()}

    return ps.Problem(model=model, step=step, train=IDS, val=IDS)


def swept(kind, folder):
    section = {"factory": f"{__name__}:problem", "args": {"kind": kind}}
    rays = [{"preference": {"a": 9, "b": 1}}]
    return ps.run(inline({"problem": section, "rays": rays, "train": {"steps": 4, "lr": 0.05}}), folder)


@pytest.mark.parametrize("kind", ["whole", "adapter"])
def test_the_model_inside_a_wrapper_is_saved(kind, tmp_path):
    front = swept(kind, tmp_path / "sweep")
    front.save(0, tmp_path / "saved", pretrained=True)
    if kind == "whole":
        loaded = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "saved")
    else:
        loaded = peft.PeftModel.from_pretrained(classifier(), tmp_path / "saved")
    assert loaded(IDS).logits.square().mean().item() == pytest.approx(front.pick()["val_b"], 1e-5)


def test_an_adapter_that_would_lack_trained_weights_is_refused(tmp_path):
    with pytest.raises(ps.InputError, match=r"pooler.* has been trained, but"):
        swept("unfrozen", tmp_path / "sweep").save(0, tmp_path / "saved", pretrained=True)
    assert not (tmp_path / "saved").exists()


def test_a_plain_model_is_refused(front, tmp_path):
    with pytest.raises(ps.InputError, match="Sequential holds 0 trained models"):
        front.save(0, tmp_path / "saved", pretrained=True)
