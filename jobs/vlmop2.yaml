# A concave front, of which a weighted sum finds only the two extreme points.
name: vlmop2
problem: {factory: vlmop2, args: {n: 20}}
rays: 8
placement: even
train: {steps: 300, optimizer: sgd, lr: 0.5}
worst: {f1: 1, f2: 1}
