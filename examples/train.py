"""Train a small network on scikit-learn's bundled digits, and report its validation loss.

bolab tunes it as a function (function.yaml) or as a command (command.yaml), and can stop the
command early from what it logs after each epoch (reports.yaml).
"""

import argparse
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn

import bolab

IMAGES, LABELS = (torch.as_tensor(array) for array in load_digits(return_X_y=True))
IMAGES = IMAGES.float() / 16
TRAINING = 1400  # the other images are for validation


def objective(
    lr: float, width: int, dropout: float, epochs: int = 9, checkpoint_dir: Path | None = None
) -> float:
    model = nn.Sequential(
        nn.Linear(64, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, 10)
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=lr)

    done = 0
    checkpoint = checkpoint_dir / "state.pt" if checkpoint_dir else None
    if checkpoint and checkpoint.exists():
        state = torch.load(checkpoint)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["rng"])
        done = state["epochs"]

    for epoch in range(done, epochs):
        model.train()
        for batch in torch.randperm(TRAINING).split(64):
            loss = nn.functional.cross_entropy(model(IMAGES[batch]), LABELS[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        bolab.log(step=epoch + 1, train_loss=loss, val_loss=validate(model))

    if checkpoint:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state | {"rng": torch.get_rng_state(), "epochs": epochs}, checkpoint)

    return validate(model)


def validate(model: nn.Module) -> float:
    model.eval()
    with torch.no_grad():
        return nn.functional.cross_entropy(model(IMAGES[TRAINING:]), LABELS[TRAINING:]).item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--dropout", type=float, default=0.0)
    parser.add_argument("--epochs", type=int, default=9)
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    torch.manual_seed(options.pop("seed"))
    print(f"val_loss={objective(**options):.4f}")
