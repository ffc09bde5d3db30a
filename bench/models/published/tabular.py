"""scikit-learn pipelines, trained on its breast cancer data."""

from pathlib import Path

import numpy as np
import skl2onnx
from sklearn import datasets, ensemble, linear_model, neural_network, pipeline, preprocessing

from bench.models.published.sources import Made

CLASSIFIERS = {
    "boosting": ensemble.GradientBoostingClassifier,
    "forest": ensemble.RandomForestClassifier,
    "logistic": linear_model.LogisticRegression,
    "mlp": neural_network.MLPClassifier,
}


def make(name: str, _tools: Path) -> Made:
    data = datasets.load_breast_cancer()
    rows = data.data.astype(np.float32)
    steps = pipeline.make_pipeline(
        preprocessing.StandardScaler(), CLASSIFIERS[name.split("-")[1]](random_state=0)
    )
    steps.fit(rows, data.target)
    return skl2onnx.to_onnx(steps, rows, options={"zipmap": name.endswith("zipmap")}), {"X": rows[:256]}
