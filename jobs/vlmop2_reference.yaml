# The same front, searched only where it dominates the point (0.8, 0.8).
name: vlmop2-reference
problem: {factory: vlmop2, args: {n: 20}}
rays:
  - {preference: {f1: 0.1, f2: 0.9}, reference: {f1: 0.8, f2: 0.8}}
  - {preference: {f1: 0.3, f2: 0.7}, reference: {f1: 0.8, f2: 0.8}}
  - {preference: {f1: 0.5, f2: 0.5}, reference: {f1: 0.8, f2: 0.8}}
  - {preference: {f1: 0.7, f2: 0.3}, reference: {f1: 0.8, f2: 0.8}}
  - {preference: {f1: 0.9, f2: 0.1}, reference: {f1: 0.8, f2: 0.8}}
train: {steps: 300, optimizer: sgd, lr: 0.5}
worst: {f1: 1, f2: 1}
