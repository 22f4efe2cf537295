"""Quasi-hyperbolic momentum on plain arrays."""


class MyQHM:
    def __init__(self, lr=0.1, beta=0.999, nu=0.7):
        self.lr, self.beta, self.nu = lr, beta, nu
        self.averages = {}

    def step(self, weights, gradients):
        return [
            x - self.lr * self.direction(i, g) for i, (x, g) in enumerate(zip(weights, gradients))
        ]

    def direction(self, i, g):
        m = self.averages[i] = self.beta * self.averages.get(i, 0) + (1 - self.beta) * g
        return (1 - self.nu) * g + self.nu * m
