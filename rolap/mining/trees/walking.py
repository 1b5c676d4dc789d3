"""The loop that takes rows down a tree. It is apart from the others so that predicting need not compile them."""

from typing import Any

import numpy as np

from rolap.ptree.bits import kernel, reads


@kernel(reads("float64", 2), *[reads("int64")] * 4, reads("float64"), reads("int64", 2))
def leaves_of(
    columns: Any, features: Any, first_children: Any, first_routes: Any, fallbacks: Any, thresholds: Any, routes: Any
) -> Any:
    leaves = np.empty(columns.shape[1], np.int64)
    for row in range(len(leaves)):
        node = 0
        while features[node] >= 0:
            value = columns[features[node], row]
            if np.isnan(thresholds[node]):
                low, high = first_routes[node], first_routes[node + 1]
                node = fallbacks[node]
                while low < high:
                    middle = (low + high) >> 1
                    if routes[middle, 1] == value:
                        node = routes[middle, 2]
                        break
                    low, high = (middle + 1, high) if routes[middle, 1] < value else (low, middle)
            else:
                node = fallbacks[node] if np.isnan(value) else first_children[node] + (value >= thresholds[node])
        leaves[row] = node
    return leaves
