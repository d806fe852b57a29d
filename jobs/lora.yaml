# LoRA on a small language model: learn one text file, and do not forget another. It needs the `lora` extra.
# Put two text files into data/ beside this file, or --set their paths. See docs/fine-tuning.md.
name: lora
problem:
  factory: lora
  args:
    model: distilbert/distilgpt2
    new: data/new.txt
    retained: data/retained.txt
    tokens: 128
    rank: 8
rays: 8
train: {steps: 1000, batch_size: 8, optimizer: adamw, lr: 0.001, warmup: 0.05, clip: 1.0, eval_every: 50}
