import math


def objective(lr, depth):
    return (math.log10(lr) + 2) ** 2 + 0.1 * (depth - 3) ** 2


def curve(lr, depth):
    for epoch in range(1, 10):
        yield objective(lr, depth) + 1 / epoch
