"""Every mining operator on a thirtieth of TPC-DS's store sales, for `benchmarks.width`, beside its peer.

Methods whose work grows with the square of the rows get a twentieth of that. The peers are scikit-learn and SciPy, and
pyfim and kmedoids if they are installed. Like an operator, a peer starts from a table in DuckDB.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from sklearn import cluster, metrics, mixture, preprocessing

import rolap
from benchmarks.classifier_peers import PEERS, peer_predictions
from benchmarks.width import Step
from rolap.mining.options import spelled
from rolap.mining.registry import operators
from rolap.quoting import literal

_TABLES = """
CREATE TABLE lines AS
SELECT ss_ticket_number AS ticket, i_class, i_category, ss_quantity AS quantity, ss_list_price::DOUBLE AS price,
    ss_sales_price::DOUBLE AS paid, (ss_net_profit > 0)::VARCHAR AS class
FROM {store_sales} JOIN {item} ON ss_item_sk = i_item_sk
WHERE ss_ticket_number % 30 = 0 AND ss_quantity + ss_list_price + ss_sales_price + ss_net_profit IS NOT NULL
ORDER BY ticket;
CREATE TABLE labelled AS SELECT i_category, quantity, price, paid, class FROM lines;
CREATE TABLE points AS SELECT quantity::DOUBLE AS quantity, price, paid FROM lines;
CREATE TABLE few_labelled AS FROM labelled LIMIT (SELECT count(*) // 20 FROM lines);
CREATE TABLE few_points AS FROM points LIMIT (SELECT count(*) // 20 FROM lines);
CREATE TABLE fewer_points AS FROM points LIMIT (SELECT count(*) // 100 FROM lines);
CREATE TABLE unknown AS SELECT * EXCLUDE (class) FROM labelled LIMIT 1000;
CREATE TABLE tree AS FROM decision_tree(labelled, target := 'class');
CREATE TABLE line AS FROM perceptron(few_labelled, target := 'class');
CREATE TABLE segments AS FROM cluster_model(points, k := 8);
CREATE TABLE clustered AS FROM kmeans(few_points, k := 8);
CREATE TABLE hierarchy AS FROM dendrogram(fewer_points);
"""
_BASKETS = {"basket": "ticket", "item": "i_class", "min_support": 0.005}
_SETS = {"feature": "price", "sets": {"low": [0, 0, 20, 60], "high": [40, 100, 300, 300]}}
# An operator that is not listed gets the points, and no options.
_CALLS: dict[str, tuple[list[str], dict]] = {
    **dict.fromkeys(["frequent_itemsets", "association_rules"], (["lines"], _BASKETS)),
    **dict.fromkeys(["kmeans", "cluster_model", "gaussian_mixture"], (["points"], {"k": 8})),
    "birch": (["points"], {"k": 8, "threshold": 8}),
    **dict.fromkeys(["kmedoids", "agnes", "diana"], (["few_points"], {"k": 8})),
    "dendrogram": (["few_points"], {}),
    "optics": (["few_points"], {"min_points": 10}),
    "dbscan": (["points"], {"eps": 1.5, "min_points": 5}),
    "distances": (["fewer_points"], {}),
    "silhouette": (["clustered"], {}),
    "cluster_centers": (["segments"], {}),
    "cut_dendrogram": (["hierarchy"], {"k": 8}),
    **{name: (["labelled"], {"target": "class"}) for name in [*PEERS, "split_scores", "cross_validate", "rough_set"]},
    **{name: (["few_labelled"], {"target": "class"}) for name in ["svm", "neural_network", "reducts"]},
    **dict.fromkeys(["predict", "evaluate", "confusion_matrix"], (["tree", "labelled"], {})),
    **dict.fromkeys(["model_rules", "model_tree"], (["tree"], {})),
    "model_weights": (["line"], {}),
    **dict.fromkeys(["fuzzify", "fuzzy_sets"], (["points"], _SETS)),
    "rolap_functions": ([], {}),
}
_OF_POINTS: dict[str, Callable[[np.ndarray], object]] = {
    "standardize": lambda points: preprocessing.StandardScaler().fit_transform(points),
    "discretize": lambda points: preprocessing.KBinsDiscretizer(encode="ordinal", strategy="uniform").fit_transform(
        points
    ),
    "kmeans": lambda points: cluster.KMeans(8, random_state=0).fit_predict(points),
    "cluster_model": lambda points: cluster.KMeans(8, random_state=0).fit(points),
    "kmedoids": lambda points: import_module("kmedoids").fasterpam(
        metrics.pairwise_distances(points), 8, random_state=0
    ),
    "dendrogram": lambda points: hierarchy.linkage(points, "average"),
    "optics": lambda points: cluster.OPTICS(min_samples=10, xi=0.1, min_cluster_size=0.05).fit_predict(points),
    "birch": lambda points: cluster.Birch(threshold=8, n_clusters=8).fit_predict(points),
    "agnes": lambda points: cluster.AgglomerativeClustering(8, linkage="average").fit_predict(points),
    "dbscan": lambda points: cluster.DBSCAN(1.5, min_samples=5).fit_predict(points),
    "gaussian_mixture": lambda points: mixture.GaussianMixture(8, random_state=0).fit_predict(points),
    "distances": pdist,
    "silhouette": lambda rows: metrics.silhouette_samples(rows[:, :-1], rows[:, -1]),
}
_OF_BASKETS = {
    "frequent_itemsets": {"target": "s", "report": "as"},
    "association_rules": {"target": "r", "report": "ascl", "conf": 50, "zmin": 2, "mode": "o"},
}


def steps(data: Path, folder: Path) -> Iterator[Step]:
    """A classifier's step is to train, and to classify 1,000 rows."""
    warnings.simplefilter("ignore")  # scikit-learn's, about convergence
    path = folder / "mining.duckdb"
    with rolap.connect(path) as db:
        db.sql(_TABLES.format(**{name: literal(str(data / f"{name}.parquet")) for name in ("store_sales", "item")}))
        for name in operators():
            inputs, options = _CALLS.get(name, (["points"], {}))

            def in_python(inputs: list[str] = inputs, name: str = name, options: dict = options) -> pa.Table:
                result = getattr(db.mine, name)(*inputs, **options)
                return (db.mine.predict(result, "unknown") if name in PEERS else result).to_arrow_table()

            call = f"{name}({', '.join([*inputs, *(f'{key} := {spelled(value)}' for key, value in options.items())])})"
            sql = f"FROM predict({call}, unknown)" if name in PEERS else f"FROM {call}"
            with suppress(rolap.MiningError):  # loads the kernels
                in_python([f"FROM {table} LIMIT 200" if table != "hierarchy" else table for table in inputs])
            if name in PEERS or _is_warm(db, name, inputs):
                yield name, "Peer", partial(_peer, db, name, inputs[0])
            yield name, "Python", in_python
            yield name, "SQL", lambda sql=sql: db.sql(sql).to_arrow_table()
            yield name, "CLI", ["shell", str(path), "-c", f"SELECT count(COLUMNS(*)) FROM ({sql})"]


def _is_warm(db: rolap.Warehouse, name: str, inputs: list[str]) -> bool:
    """Whether it has a peer, which has then had its slow first call."""
    if name in _OF_POINTS or name in _OF_BASKETS:
        with suppress(ModuleNotFoundError):
            _peer(db, name, f"(FROM {inputs[0]} USING SAMPLE 200)")
            return True
    return False


def _peer(db: rolap.Warehouse, name: str, table: str) -> object:
    if name in _OF_BASKETS:
        baskets = db.sql(f"SELECT list(i_class) FILTER (i_class NOTNULL) FROM {table} GROUP BY ticket").to_arrow_table()
        found = import_module("fim").fpgrowth(
            [items or [] for items in baskets[0].to_pylist()], supp=100 * _BASKETS["min_support"], **_OF_BASKETS[name]
        )
        return list(map(pa.array, zip(*found, strict=True)))
    rows = db.sql(f"FROM {table}")
    if name in PEERS:
        return peer_predictions(PEERS[name], rows.to_arrow_table(), db.sql("FROM unknown").to_arrow_table())
    return _OF_POINTS[name](rows.df().to_numpy())
