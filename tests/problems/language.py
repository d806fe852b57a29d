"""A tiny language model with a LoRA adapter, made from a config."""

import random

import torch

WORDS = list("abcdefghijkl")


def write_base(folder, seed=0):
    import tokenizers
    import transformers

    torch.manual_seed(seed)
    config = transformers.GPT2Config(
        vocab_size=len(WORDS), n_positions=16, n_embd=48, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    config.initializer_range = 0.1
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "a"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)


def text(stride, words=3000):
    """Mostly, each word is the last one plus `stride`."""
    generator = random.Random(stride)
    positions = [0]
    for _ in range(words):
        positions.append(positions[-1] + (stride if generator.random() < 0.8 else generator.randrange(len(WORDS))))
    return "".join(WORDS[position % len(WORDS)] + " \n"[i % 9 == 0] for i, position in enumerate(positions))
