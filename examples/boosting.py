"""Train gradient-boosted trees on one of scikit-learn's bundled data sets, and log their loss."""

import argparse

from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score

import bolab

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", choices=["wine", "breast_cancer", "iris"], default="wine")
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--leaves", type=int, default=31)
parser.add_argument("--min-leaf", type=int, default=20)
parser.add_argument("--features", type=float, default=1.0)
options = parser.parse_args()

model = HistGradientBoostingClassifier(
    learning_rate=options.lr,
    max_iter=30,
    max_leaf_nodes=options.leaves,
    min_samples_leaf=options.min_leaf,
    max_features=options.features,
    random_state=0,
)
inputs, labels = getattr(datasets, f"load_{options.data}")(return_X_y=True)
log_loss = -cross_val_score(model, inputs, labels, cv=3, scoring="neg_log_loss").mean()
bolab.log(log_loss=log_loss)
print(f"log_loss={log_loss:.4f}")
