"""LoRA on a causal language model: learn one text file, and do not forget another."""

import codecs
import hashlib
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from paretosweep.errors import InputError
from paretosweep.problems.text import PathOrName
from paretosweep.training.problem import Problem
from paretosweep.training.settings import Section, parse

FILE_LIMIT = 256 << 20  # bytes
PIECE = 1 << 20  # characters that are tokenised at once
FEWEST_BLOCKS = 20
MOST_HELD_OUT = 0.1  # of a file's blocks, for each split


class LoraOptions(Section):
    """The `args` of the lora problem. docs/fine-tuning.md describes each."""

    new: PathOrName
    retained: PathOrName
    model: PathOrName = "distilbert/distilgpt2"
    revision: str | None = None
    dtype: Literal["float32", "bfloat16"] = "float32"
    tokens: int = Field(default=128, ge=2)
    held_out: int = Field(default=32, ge=2)
    calibration: bool = False
    rank: int = Field(default=8, gt=0)
    alpha: float = Field(default=16, gt=0)
    target_modules: list[str] | str = "all-linear"


def problem(**args: Any) -> Problem:
    """The arguments are those of `LoraOptions`."""
    try:
        import peft
        from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
    except ImportError:
        raise InputError("The lora problem needs peft. In the checkout, run: pip install '.[lora]'") from None
    options = parse(LoraOptions, args, ("problem", "args"))
    texts = {name: read_text(name, getattr(options, name)) for name in ("new", "retained")}
    is_folder = Path(options.model).expanduser().is_dir()
    base = str(Path(options.model).expanduser().resolve()) if is_folder else options.model  # the adapter names it
    try:
        config = AutoConfig.from_pretrained(base, revision=options.revision)
        tokenizer = AutoTokenizer.from_pretrained(base, revision=options.revision)
    except (OSError, ValueError) as error:
        raise InputError(f"problem.args.model: {options.model!r} cannot be loaded. {error}") from None
    longest = getattr(config, "max_position_embeddings", None) or options.tokens
    if options.tokens > longest:
        raise InputError(f"problem.args.tokens: {options.tokens} is more than the model's {longest} positions.")

    data: dict[str, Any] = {}
    for name, text in texts.items():
        for split, blocks in split_blocks(name, _token_ids(tokenizer, text), options).items():
            data.setdefault(split, {})[name] = blocks

    def model() -> nn.Module:
        network = AutoModelForCausalLM.from_pretrained(base, revision=options.revision, dtype=options.dtype)
        for module in network.modules():
            if isinstance(module, nn.Dropout):  # so that training sees the losses that validation does
                module.p = 0.0
        adapter = peft.LoraConfig(
            task_type="CAUSAL_LM",
            r=options.rank,
            lora_alpha=options.alpha,
            target_modules=options.target_modules,
            fan_in_fan_out=any(type(module).__name__ == "Conv1D" for module in network.modules()),
        )
        return peft.get_peft_model(network, adapter, revision=options.revision).train()

    version = hashlib.sha256("\0".join(texts.values()).encode()).hexdigest()
    return Problem(model=model, step=step, pretrained=True, data_version=version, **data)


def step(model: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """The cross-entropy of the next token, for each file."""
    return {name: model(input_ids=ids, labels=ids, use_cache=False).loss for name, ids in batch.items()}


def read_text(name: str, path: str) -> str:
    """UTF-8, or UTF-16 with a byte-order mark, with any line endings."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"problem.args.{name}: there is no file {path!r}. Paths start from the job file's folder.")
    if file.stat().st_size > FILE_LIMIT:
        raise InputError(f"problem.args.{name}: {path} is over {FILE_LIMIT >> 20} MiB. Stream it in your own Problem.")
    with file.open("rb") as opened:
        is_wide = opened.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    try:
        return file.read_text("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"problem.args.{name}: {path} is not UTF-8 text, at byte {error.start}. Save it so.") from None


def split_blocks(name: str, ids: Tensor, options: LoraOptions) -> dict[str, Tensor]:
    """The file is cut into stretches of equal length. The last blocks of each are held out, one for each split."""
    count = len(ids) // options.tokens
    if count < FEWEST_BLOCKS:
        raise InputError(
            f"problem.args.{name}: the file has {len(ids):,} tokens, and {FEWEST_BLOCKS} blocks of {options.tokens} "
            "are needed. Give more text, or lower `tokens`."
        )
    blocks = ids[: count * options.tokens].view(count, options.tokens)
    stretches = min(options.held_out, int(count * MOST_HELD_OUT))
    ends = torch.arange(1, stretches + 1) * count // stretches
    is_train = torch.ones(count, dtype=torch.bool)
    splits = {}
    for offset, split in enumerate(["test", "val", "calibration"][: 2 + options.calibration], 1):
        splits[split] = blocks[ends - offset]
        is_train[ends - offset] = False
    return splits | {"train": blocks[is_train]}


def _token_ids(tokenizer: Any, text: str) -> Tensor:
    """A tokenizer takes far more memory than its text, so a long one goes in pieces that end with a line."""
    pieces = [torch.zeros(0, dtype=torch.long)]
    start = 0
    while start < len(text):
        end = text.find("\n", start + PIECE, start + 2 * PIECE) + 1 or start + 2 * PIECE
        pieces.append(torch.tensor(tokenizer(text[start:end], add_special_tokens=False, verbose=False)["input_ids"]))
        start = end
    return torch.cat(pieces).long()
