"""Ensembles of the size that people serve, trained on made-up rows of 50 features."""

from pathlib import Path

import lightgbm
import numpy as np
import onnxmltools
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import datasets, ensemble

from bench.models.published.sources import Made

FEATURES, TRAINING_ROWS, GIVEN_ROWS = 50, 20_000, 10_000


def make(name: str, _tools: Path) -> Made:
    rows, labels = datasets.make_classification(
        TRAINING_ROWS + GIVEN_ROWS,
        FEATURES,
        n_informative=30,
        n_classes=10 if name == "xgboost-classes" else 2,
        random_state=0,
    )
    rows = rows.astype(np.float32)
    seen = rows[:TRAINING_ROWS], labels[:TRAINING_ROWS]
    types = [("X", FloatTensorType([None, FEATURES]))]
    if name == "deep-forest":
        forest = ensemble.RandomForestClassifier(random_state=0, n_jobs=-1).fit(*seen)
        model = skl2onnx.to_onnx(forest, rows, options={"zipmap": False})
    elif name == "lightgbm":
        boosted = lightgbm.LGBMClassifier(n_estimators=500, verbose=-1).fit(*seen)
        model = onnxmltools.convert_lightgbm(boosted, initial_types=types, zipmap=False)
    else:
        boosted = xgboost.XGBClassifier(n_estimators=300 if name == "xgboost" else 100).fit(*seen)
        model = onnxmltools.convert_xgboost(boosted, initial_types=types)
    return model, {"X": rows[TRAINING_ROWS:]}
