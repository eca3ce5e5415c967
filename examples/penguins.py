"""Tell a penguin's species from the raw Palmer table, with its strings, dates and gaps.

Usage: python examples/penguins.py penguins_raw.csv
"""

import sys

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import toys
from toys.model_selection import GridSearchCV

FEATURES = ["Culmen Length (mm)", "Flipper Length (mm)", "Body Mass (g)", "day"]
GRID = {"histgradientboostingclassifier__max_depth": [1, 3]}


def pipeline():
    words = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    columns = make_column_transformer((words, ["Island", "Sex"]), ("passthrough", FEATURES))
    return make_pipeline(columns, HistGradientBoostingClassifier(max_iter=20))


def main(path):
    frame = pd.read_csv(path, parse_dates=["Date Egg"])
    ds = toys.assign(frame, day=frame["Date Egg"].dt.day_of_year)
    ds = ds.assign(weight=lambda row: 2 if row["Clutch Completion"] == "No" else 1)
    train, test = ds.split(0.8, groups="Individual ID")
    search = GridSearchCV(toys.from_sklearn(pipeline()), GRID, groups="Individual ID")
    model = search(train, target="Species", sample_weight="weight")
    print(model.best_params_, score := model.score(test))
    return score


if __name__ == "__main__":
    main(sys.argv[1])
