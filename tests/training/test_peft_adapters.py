import pytest
import torch

import paretosweep as ps
from paretosweep.results.baseline import read_baseline
from paretosweep.worker.base_model import load_baseline

peft = pytest.importorskip("peft")
transformers = pytest.importorskip("transformers")
IDS = torch.arange(12).view(2, 6) % 11


def adapted(config):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    return peft.get_peft_model(transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=11, **sizes)), config)


def lora(**settings):
    return adapted(peft.LoraConfig(task_type="CAUSAL_LM", r=2, **settings))


def prompt():
    return adapted(peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))


def trained_and_saved(model, folder):
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model.eval()(IDS).logits


@pytest.mark.parametrize(
    "build", [lora, lambda: lora(use_dora=True), lambda: lora(alpha_pattern={"q_proj": 3}), prompt]
)
def test_a_saved_adapter_computes_what_it_did(build, tmp_path):
    expected = trained_and_saved(build(), tmp_path)
    model = build()
    load_baseline(model, read_baseline(tmp_path), "The weights")
    torch.testing.assert_close(model.eval()(IDS).logits, expected)


def test_settings_of_training_alone_may_differ(tmp_path):
    expected = trained_and_saved(lora(lora_dropout=0.1, init_lora_weights="gaussian"), tmp_path)
    model = lora()
    load_baseline(model, read_baseline(tmp_path), "The weights")
    torch.testing.assert_close(model.eval()(IDS).logits, expected)


@pytest.mark.parametrize("name", ["", "adapter_model.safetensors"])
@pytest.mark.parametrize(("key", "value"), [("lora_alpha", 32), ("use_rslora", True), ("init_lora_weights", "pissa")])
def test_an_adapter_that_would_compute_something_else_is_refused(key, value, name, tmp_path):
    trained_and_saved(lora(**{key: value}), tmp_path)
    with pytest.raises(ps.InputError, match=f"{key}={value!r}"):
        load_baseline(lora(), read_baseline(tmp_path / name), "The weights")
