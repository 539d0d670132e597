import math


def objective(lr, depth, act, epochs):
    loss = (math.log10(lr) + 2.5) ** 2 + 0.1 * (depth - 4) ** 2 + 0.3 * (act != "tanh")
    return {"loss": loss + 1 / epochs}
