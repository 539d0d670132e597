"""Lightning on scikit-learn's digits."""

import argparse

import lightning
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

import bolab


class LogToBolab(lightning.Callback):
    def on_validation_end(self, trainer, module):
        if trainer.is_global_zero and not trainer.sanity_checking:
            bolab.log(trainer.callback_metrics, step=trainer.current_epoch + 1)


class Classifier(lightning.LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.lr, self.net = lr, nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))

    def training_step(self, batch):
        return nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("val_loss", self.training_step(batch), prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.lr)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=1e-3)
options = parser.parse_args()

lightning.seed_everything(0)
images, labels = map(torch.as_tensor, load_digits(return_X_y=True))
parts = random_split(TensorDataset(images.float() / 16, labels), [0.8, 0.2])
trainer = lightning.Trainer(
    max_epochs=9,
    logger=False,
    enable_checkpointing=False,
    callbacks=[LogToBolab()],
)
trainer.fit(Classifier(options.lr), *(DataLoader(part, batch_size=32) for part in parts))
