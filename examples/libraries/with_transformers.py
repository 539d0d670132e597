"""The Hugging Face trainer, with a tiny vision transformer on scikit-learn's digits."""

import argparse
import tempfile

import torch
import transformers
from sklearn.datasets import load_digits

import bolab


class LogToBolab(transformers.TrainerCallback):
    def on_evaluate(self, args, state, control, metrics, **others):
        if state.is_world_process_zero:
            bolab.log(metrics, step=state.epoch)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=1e-3)
options = parser.parse_args()

transformers.set_seed(0)
rows = [
    {"pixel_values": torch.tensor(image / 16).float().view(1, 8, 8), "labels": int(label)}
    for image, label in zip(*load_digits(return_X_y=True), strict=True)
]
shape = {"image_size": 8, "patch_size": 4, "num_channels": 1, "num_labels": 10}
size = {"hidden_size": 24, "intermediate_size": 48, "num_hidden_layers": 1}
model = transformers.ViTForImageClassification(transformers.ViTConfig(**shape, **size))
with tempfile.TemporaryDirectory() as output:
    arguments = transformers.TrainingArguments(
        output,
        learning_rate=options.lr,
        num_train_epochs=9,
        per_device_train_batch_size=64,
        eval_strategy="epoch",
    )
    trainer = transformers.Trainer(
        model,
        arguments,
        train_dataset=rows[:1400],
        eval_dataset=rows[1400:],
        callbacks=[LogToBolab()],
    )
    trainer.train()
