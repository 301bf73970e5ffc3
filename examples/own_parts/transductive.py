"""A transductive few-shot classifier: experiment=ptmap model=ptmap/own model.classifier=transductive.SoftKMeans"""

import torch


class SoftKMeans:
    def __init__(self, temperature=10.0, steps=10):
        self.temperature, self.steps = temperature, steps

    def __call__(self, support, labels, queries):
        items, known = torch.cat([support, queries]), torch.nn.functional.one_hot(labels).float()
        items = torch.nn.functional.normalize(items - items.mean(0))
        shares = known.new_zeros(len(queries), known.shape[1])  # of each query, in each class
        for _ in range(self.steps + 1):
            weights = torch.cat([known, shares])
            centres = weights.T @ items / weights.sum(0)[:, None]
            logits = -self.temperature * torch.cdist(items[len(support) :], centres).square()
            shares = logits.softmax(1)
        return logits
