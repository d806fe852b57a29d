# The demo: two overlaid handwritten digits, with a head for each.
# The shared layer is too narrow to serve both, so there is a real trade-off.
name: digits
problem: {factory: digits, args: {width: 6}}
rays: 12
train: {epochs: 40, batch_size: 256, optimizer: adam, lr: 0.01}
