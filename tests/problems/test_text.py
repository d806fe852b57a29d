import numpy as np
import pandas as pd
import pytest
import torch

import paretosweep as ps
from paretosweep.problems import text

transformers = pytest.importorskip("transformers")
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "very"]


@pytest.fixture
def build(tmp_path):
    """The text problem on a table, with a tiny encoder."""
    config = transformers.BertConfig(
        vocab_size=len(WORDS), hidden_size=8, num_hidden_layers=2, num_attention_heads=2, intermediate_size=8
    )
    transformers.BertModel(config).save_pretrained(tmp_path)
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(tmp_path)

    def build(table, sep=",", **args):
        table.to_csv(tmp_path / "reviews.csv", index=False, sep=sep)
        return text.problem(path=tmp_path / "reviews.csv", targets={"stars": "stars"}, encoder=tmp_path, **args)

    return build


def reviews():
    rows = np.arange(100)
    texts = ["very " * (row % 9) + "good" for row in rows]
    return pd.DataFrame({"text": texts, "stars": rows % 5, "author": rows // 5})


def test_the_model_exports_with_any_batch_and_sequence_size(build):
    built = build(reviews())
    model = built.model().eval()
    tokens = built.train[0]
    example = {name: values[:4] for name, values in tokens.items()}
    dynamic = {name: {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC} for name in example}
    exported = torch.export.export(model, (example,), dynamic_shapes=(dynamic,)).module()
    for rows, length in ((1, 11), (60, 11), (3, 5)):
        batch = {name: values[-rows:, :length] for name, values in tokens.items()}
        torch.testing.assert_close(exported(batch), model(batch))


def test_the_encoder_sees_no_padding_that_a_whole_batch_has(build):
    built = build(reviews())
    model = built.model()
    lengths = []
    model.encoder.embeddings.register_forward_hook(lambda module, args, output: lengths.append(output.shape[1]))
    model({name: values[:2] for name, values in built.train[0].items()})
    assert lengths == [3]


def test_the_data_version_follows_the_raw_values(build):
    version = build(reviews()).data_version
    assert build(reviews(), sep=";").data_version == version
    assert build(reviews().assign(stars=2 * reviews()["stars"])).data_version != version
    assert build(reviews().replace("good", "bad")).data_version != version


def test_rows_that_stay_together_are_resampled_together(build):
    built = build(reviews(), split="author")
    assert built.groups(built.val[1]).unique(return_counts=True)[1].tolist() == [5] * 4


@pytest.mark.parametrize(
    ("table", "args", "message"),
    [
        (reviews().replace({"stars": {1: None}}), {}, "data row 2 lacks a target"),
        (reviews().assign(stars=3), {}, "has one value"),
        (reviews(), {"layer": 1}, "Did you mean 'layers'"),
    ],
)
def test_what_is_wrong_is_named(table, args, message, build):
    with pytest.raises(ps.InputError, match=message):
        build(table, **args)
