"""scikit-learn's nearest equivalent of each classifier, with the preparation that a raw table needs there."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier


@dataclass(frozen=True)
class Peer:
    title: str
    make: Callable[[], BaseEstimator]


class MixedNaiveBayes(BaseEstimator):
    """GaussianNB on the numbers and MultinomialNB on the indicators, where GaussianNB does very badly."""

    def fit(self, matrix: np.ndarray, labels: np.ndarray) -> "MixedNaiveBayes":
        is_indicator = np.isin(matrix, (0, 1)).all(axis=0)
        parts = [(GaussianNB(), ~is_indicator), (MultinomialNB(), is_indicator)]
        self.parts_ = [(part.fit(matrix[:, own], labels), own) for part, own in parts if own.any()]
        self.classes_, self.counts_ = np.unique(labels, return_counts=True)
        return self

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        prior = np.log(self.counts_)
        evidence = sum(part.predict_joint_log_proba(matrix[:, own]) - prior for part, own in self.parts_)
        return self.classes_[(prior + evidence).argmax(axis=1)]


_TREE = Peer("DecisionTreeClassifier", lambda: DecisionTreeClassifier(random_state=0))
_BAYES = Peer("GaussianNB with MultinomialNB", MixedNaiveBayes)

PEERS = {
    "decision_tree": _TREE,
    "genetic_rules": _TREE,
    "kernel_density": Peer("KNeighborsClassifier, by distance", lambda: KNeighborsClassifier(weights="distance")),
    "knn": Peer("KNeighborsClassifier", KNeighborsClassifier),
    "lazy_rules": _TREE,
    "naive_bayes": _BAYES,
    "neural_network": Peer("MLPClassifier", lambda: MLPClassifier(random_state=0)),
    "pattern_classifier": Peer("LogisticRegression", lambda: LogisticRegression(max_iter=1000)),
    "pattern_tree": _TREE,
    "perceptron": Peer("Perceptron", Perceptron),
    "semi_naive_bayes": _BAYES,
    "svm": Peer("SVC", SVC),
}


def peer_predictions(peer: Peer, training: pa.Table, unknown: pa.Table) -> np.ndarray:
    numbers = [field.name for field in unknown.schema if not pa.types.is_string(field.type)]
    prepare = ColumnTransformer(
        [("numbers", make_pipeline(StandardScaler(), SimpleImputer(add_indicator=True)), numbers)],
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    features, labels = training.drop_columns("class").to_pandas(), training["class"].to_numpy()
    return make_pipeline(prepare, peer.make()).fit(features, labels).predict(unknown.to_pandas())
