"""An ordered list of rules: each is bred on the rows that those before it leave, and the last covers all."""

import numpy as np
import pyarrow as pa

from rolap.mining.conditions import all_of
from rolap.mining.features import Encoded
from rolap.mining.genetic.genes import ANY, genes_of, passes
from rolap.mining.model import Guess, Model, Predictor
from rolap.mining.odds import weighted_shares
from rolap.mining.shown import rule_table


def predictor(model: Model) -> Predictor:
    genes, found = genes_of(model.encoder.features, model.state), model.state["rules"]
    tested = np.flatnonzero((found != ANY).any(axis=0)).tolist()
    shares, reasons = _shares(model), pa.array(_conditions(model))

    def guess(columns: Encoded) -> Guess:
        values = {at: genes[at].bits_of(columns[at]) for at in tested}
        left = np.arange(len(columns[0]))
        deciding = np.zeros_like(left)
        for number, rule in enumerate(found):
            deciding[left] = number
            left = left[~passes(rule, values, left)]
        return Guess(shares[deciding], reasons.take(deciding))

    return guess


def rules(model: Model) -> pa.Table:
    """A rule's counts are of the rows that reach it."""
    counts, classes = model.state["counts"], _shares(model).argmax(axis=1)
    return rule_table(model, _conditions(model), classes, counts, counts.sum())


def _shares(model: Model) -> np.ndarray:
    return weighted_shares(model.state["counts"], model.state["class_weights"])


def _conditions(model: Model) -> list[str]:
    genes = genes_of(model.encoder.features, model.state)
    return [
        all_of(gene.condition(bits) for gene, bits in zip(genes, rule, strict=True) if bits != ANY)
        for rule in model.state["rules"].tolist()
    ]
