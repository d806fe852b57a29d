# Copy this folder and edit model.py. Paths start from this file's folder.
name: credit
problem: {factory: model.py:problem, args: {width: 32}}
rays: 12
train: {epochs: 20, batch_size: 256, optimizer: adam, lr: 0.003}
front: {accuracy: max, rate_gap: min}
