# Two overlaid Fashion-MNIST items with LeNet. The data (30 MB) is downloaded once;
# to use a copy, add --set problem.args.path=FOLDER_OF_THE_IDX_FILES.
name: multi-fashion
problem: {factory: multi_fashion, args: {model: lenet}}
rays: 12
train: {epochs: 10, batch_size: 256, optimizer: adam, lr: 0.003}
