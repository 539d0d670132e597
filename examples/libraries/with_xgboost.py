"""XGBoost on scikit-learn's diabetes data. It may end early by its own rule, and bolab may too."""

import argparse

import xgboost
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

import bolab


class LogToBolab(xgboost.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        bolab.log(step=epoch + 1, val_rmse=evals_log["validation_0"]["rmse"][-1])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--depth", type=int, default=3)
options = parser.parse_args()

x, x_val, y, y_val = train_test_split(*load_diabetes(return_X_y=True), random_state=0)
model = xgboost.XGBRegressor(
    n_estimators=200,
    learning_rate=options.lr,
    max_depth=options.depth,
    early_stopping_rounds=10,
    callbacks=[LogToBolab()],
)
model.fit(x, y, eval_set=[(x_val, y_val)])
