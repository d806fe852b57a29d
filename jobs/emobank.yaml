# Valence, arousal and dominance of sentences, on EmoBank (Buechel and Hahn, 2017; CC BY-SA 4.0).
# It needs the `text` extra. Put emobank.csv into data/emobank beside this file, or --set its path.
name: emobank
problem:
  factory: text
  args:
    path: data/emobank/emobank.csv
    targets: {valence: V, arousal: A, dominance: D}
    split: split
    encoder: sentence-transformers/all-MiniLM-L6-v2
    layers: 2
rays: 8
train: {epochs: 2, batch_size: 32, optimizer: adamw, lr: 0.0003, warmup: 0.05}
