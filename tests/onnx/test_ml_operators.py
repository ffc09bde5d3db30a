"""The operators of ai.onnx.ml, node by node, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest

import kiln
from tests.onnx.sessions import expect_agreement, one_node, parse, reference_session

RANDOM = np.random.default_rng(0)
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
# Rows and thresholds both come from these, so that every test meets its own edge.
EDGES = np.float32([-np.inf, -2, -1e-45, 0, 1e-45, 0.1, 1, 3, np.inf])


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def numbers(count):
    return floats(count).tolist()


def ml(op_type, inputs, *arguments, **attributes):
    return one_node(f"ai.onnx.ml.{op_type}", inputs, *arguments, **attributes)


def edge_rows(count, dtype=np.float32):
    return RANDOM.choice([*EDGES, np.nan], (count, 5)).astype(dtype)


def random_trees(stem, trees, depth, targets_of, modes=MODES, weight=RANDOM.normal):
    """The lists of the older operators. `targets_of` gives those that a tree's leaves weigh."""
    nodes, weights = [], []

    def grow(tree, ids, levels):
        row = [tree, next(ids), 0, "LEAF", 0.0, 0, 0, 0]
        nodes.append(row)
        if levels > 0 and RANDOM.random() < 0.9:
            row[2:6] = (
                int(RANDOM.integers(5)),
                str(RANDOM.choice(modes)),
                float(RANDOM.choice(EDGES)),
                int(RANDOM.integers(2)),
            )
            row[6:] = grow(tree, ids, levels - 1), grow(tree, ids, levels - 1)
        else:
            weights.extend((tree, row[1], target, float(weight())) for target in targets_of(tree))
        return row[1]

    for tree in range(trees):
        grow(tree, itertools.count(), depth)
    fields = [
        "treeids",
        "nodeids",
        "featureids",
        "modes",
        "values",
        "missing_value_tracks_true",
        "truenodeids",
        "falsenodeids",
    ]
    lists = dict(zip((f"nodes_{field}" for field in fields), zip(*nodes, strict=True), strict=True))
    return lists | dict(
        zip(
            (f"{stem}_{field}" for field in ("treeids", "nodeids", "ids", "weights")),
            zip(*weights, strict=True),
            strict=True,
        )
    )


def with_free_rows(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    return model


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(
    ("trees", "depth", "targets", "targets_of"),
    [
        (1, 0, 1, lambda _: [0]),
        (19, 3, 1, lambda _: [0]),
        (10, 9, 3, lambda tree: [[0, 2], [1]][tree % 2]),
        (20, 4, 3, lambda tree: [tree % 3]),
    ],
    ids=["a lone leaf", "small", "large", "a target each"],
)
def test_tree_regressor(aggregate, trees, depth, targets, targets_of):
    lists = random_trees("target", trees, depth, targets_of)
    model, _ = ml(
        "TreeEnsembleRegressor",
        [edge_rows(1)],
        n_targets=targets,
        aggregate_function=aggregate,
        base_values=numbers(targets),
        **lists,
    )
    expect_agreement(with_free_rows(model), *({"x0": edge_rows(count)} for count in (1, 7, 64, 201)))


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_trees_on_other_types(dtype):
    rows = edge_rows(90, dtype) if dtype is np.float64 else RANDOM.integers(-3, 4, (90, 5))
    expect_agreement(
        *ml(
            "TreeEnsembleClassifier",
            [rows],
            2,
            classlabels_int64s=[4, 5, 9],
            **random_trees("class", 9, 4, lambda _: [0, 1, 2]),
        )
    )


def test_a_rows_result_does_not_depend_on_its_batch():
    model, _ = ml(
        "TreeEnsembleRegressor", [edge_rows(1)], n_targets=1, **random_trees("target", 50, 3, lambda _: [0])
    )
    executable, rows = kiln.compile(with_free_rows(model), target="host"), edge_rows(100)
    np.testing.assert_array_equal(executable(rows), np.concatenate([executable(row[None]) for row in rows]))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_tree_classifier_of_three(transform):
    lists = random_trees("class", 6, 3, lambda tree: [tree % 3], weight=lambda: RANDOM.uniform(0, 0.4))
    expect_agreement(
        *ml(
            "TreeEnsembleClassifier",
            [edge_rows(50)],
            2,
            classlabels_strings=["a", "b", "c"],
            post_transform=transform,
            **lists,
        ),
        tolerance=1e-4,
    )


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize("least_weight", [0, -0.2])
@pytest.mark.parametrize(("weighed", "base"), [([0], 0), ([0], 1), ([0], 2), ([1], 0), ([1], 1)], ids=str)
def test_tree_classifier_of_two(weighed, least_weight, base, transform):
    lists = random_trees("class", 5, 3, lambda _: weighed, weight=lambda: RANDOM.uniform(least_weight, 0.2))
    lists |= {"base_values": [0.05, -0.03][:base]} if base else {}
    expect_agreement(
        *ml(
            "TreeEnsembleClassifier",
            [edge_rows(50)],
            2,
            classlabels_int64s=[3, 8],
            post_transform=transform,
            **lists,
        )
    )


def test_two_classes_with_a_score_each_give_the_better_ones_label():
    """ONNX Runtime gives a class's number here, which ONNX's text does not allow."""
    lists = random_trees("class", 5, 3, lambda _: [0, 1])
    model, feeds = ml("TreeEnsembleClassifier", [edge_rows(50)], 2, classlabels_int64s=[3, 8], **lists)
    scores = reference_session(model).run(None, feeds)[1]
    got = kiln.compile(model, target="host")(feeds)
    np.testing.assert_array_equal(got[0], np.take([3, 8], scores.argmax(1)))
    np.testing.assert_allclose(got[1], scores, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tree_ensemble_with_sets(dtype):
    def tensor(values, kind=dtype):
        return onnx.numpy_helper.from_array(np.array(values, kind))

    model, feeds = ml(
        "TreeEnsemble",
        [RANDOM.choice([0, 1, 2, 3, 7, 40, np.nan], (70, 2)).astype(dtype)],
        ml=5,
        n_targets=2,
        aggregate_function=1,
        tree_roots=[0, 2],
        nodes_modes=tensor([6, 1, 6], np.uint8),
        nodes_featureids=[0, 1, 1],
        nodes_splits=tensor([0, 2, 0]),
        nodes_missing_value_tracks_true=[0, 1, 0],
        membership_values=tensor([1, 3, 40, np.nan, 7, np.nan]),
        nodes_truenodeids=[1, 0, 3],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 4],
        nodes_falseleafs=[1, 1, 1],
        leaf_targetids=[0, 1, 0, 1, 1],
        leaf_weights=tensor([1, 10, 100, 1000, 10000]),
    )
    expect_agreement(model, feeds)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_falsenodeids": [7, 0, 0]}, "no node 7"),
        ({"nodes_featureids": [5, 0, 0]}, "every feature"),
        ({"target_ids": [0, 1]}, "target outside"),
        ({"nodes_values": [0.5]}, "one length"),
    ],
)
def test_broken_trees_are_refused(change, complaint):
    lists = {
        "nodes_treeids": [0, 0, 0], "nodes_nodeids": [0, 1, 2], "nodes_featureids": [0, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "nodes_values": [0.5, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0], "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0], "target_nodeids": [1, 2], "target_ids": [0, 0],
        "target_weights": [1.0, 2.0],
    }  # fmt: skip
    with pytest.raises(kiln.CompileError, match=complaint):
        kiln.compile(ml("TreeEnsembleRegressor", [edge_rows(1)], n_targets=1, **lists | change)[0])


def svm(classes, kernel, probabilities=False, **attributes):
    pairs = classes * (classes - 1) // 2
    attributes |= (
        {"prob_a": (-RANDOM.uniform(1, 2, pairs)).tolist(), "prob_b": numbers(pairs)} if probabilities else {}
    )
    return ml(
        "SVMClassifier",
        [floats(40, 4)],
        2,
        classlabels_ints=[7, 2, 5, 1][:classes],
        kernel_type=kernel,
        kernel_params=[0.3, 0.5, 3.0],
        vectors_per_class=[3] * classes,
        support_vectors=numbers(12 * classes),
        coefficients=numbers(3 * classes * (classes - 1)),
        rho=numbers(pairs),
        **attributes,
    )


X, HOLES = floats(9, 4), np.float32([[1, np.nan, 0], [np.nan, 0, 3]])
CODES = np.int64([[3, 1], [8, -2], [1, 5]])
NODES = {
    "scaler": ml("Scaler", [X], offset=numbers(4), scale=numbers(4)),
    "scaler of integers": ml("Scaler", [CODES], offset=[1.0], scale=[0.5]),
    "imputer of NaN": ml(
        "Imputer", [HOLES], imputed_value_floats=[7.0, 8.0, 9.0], replaced_value_float=np.nan
    ),
    "imputer of zero": ml("Imputer", [HOLES], imputed_value_floats=[7.0]),
    "imputer of integers": ml("Imputer", [CODES], imputed_value_int64s=[10, 20], replaced_value_int64=1),
    "binarizer": ml("Binarizer", [X], threshold=0.3),
    **{
        f"normalizer {norm}": ml("Normalizer", [np.vstack([X, X[:1] * 0, -abs(X[:1])])], norm=norm)
        for norm in ("MAX", "L1", "L2")
    },
    "vectorizer": ml("FeatureVectorizer", [X, X[:, :2]], inputdimensions=[3, 4]),
    "extractor": ml("ArrayFeatureExtractor", [X, np.int64([[3], [0]])]),
    "extractor of a vector": ml("ArrayFeatureExtractor", [X[0], np.int64([3, 0, 3])]),
    "one hot": ml("OneHotEncoder", [CODES], cats_int64s=[5, 1, 3]),
    "one hot of floats": ml("OneHotEncoder", [CODES.astype(np.float32)], cats_int64s=[5, 1, 3]),
    "encoder": ml(
        "LabelEncoder", [CODES], keys_int64s=[5, 1, 3], values_floats=[0.5, 1.5, 2.5], default_float=-7.0
    ),
    "encoder of NaN": ml(
        "LabelEncoder", [HOLES], ml=4, keys_floats=[3.0, np.nan, 1.0], values_int64s=[1, 2, 3]
    ),
    "encoder to strings": ml("LabelEncoder", [CODES], keys_int64s=[5, 1], values_strings=["five", "один"]),
    "first encoder": ml(
        "LabelEncoder", [CODES], ml=1, classes_strings=["a", "b", "c", "d"], default_string="?"
    ),
    "categories": ml("CategoryMapper", [CODES], cats_int64s=[8, 1], cats_strings=["x", "y"]),
    "zip map": ml("ZipMap", [X], classlabels_strings=["d", "b", "c", "a"]),
    "zip map of integers": ml("ZipMap", [X], classlabels_int64s=[4, 2, 9, 1]),
    **{
        f"linear {count} {transform}": ml(
            "LinearClassifier",
            [X / 20],
            2,
            classlabels_ints=[6, 4, 5][: max(count, 2)],
            coefficients=numbers(4 * count),
            intercepts=[0.3 if transform == "PROBIT" else 0.0] * count,
            post_transform=transform,
        )
        for count in (1, 3)
        for transform in TRANSFORMS[: 5 if count > 1 else 3]
    },
    **{
        f"regressor {count} {transform}": ml(
            "LinearRegressor",
            [X],
            targets=count,
            coefficients=numbers(4 * count),
            intercepts=numbers(count),
            post_transform=transform,
        )
        for count in (1, 2)
        for transform in ("NONE", "LOGISTIC")
    },
    **{f"svm {kernel}": svm(3, kernel) for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID")},
    "svm of two": svm(2, "RBF"),
    "svm of two, transformed": svm(2, "RBF", post_transform="LOGISTIC"),
    "svm of two with probabilities": svm(2, "RBF", True),
    "svm of four with probabilities": svm(4, "RBF", True),
    "svm without vectors": ml(
        "SVMClassifier",
        [X],
        2,
        classlabels_ints=[3, 4],
        coefficients=numbers(8),
        rho=[0.2],
        kernel_params=[0.0] * 3,
    ),
    **{
        f"svm regressor {one_class}": ml(
            "SVMRegressor",
            [X],
            kernel_type="RBF",
            kernel_params=[0.3, 0.0, 3.0],
            n_supports=5,
            support_vectors=numbers(20),
            coefficients=numbers(5),
            rho=[0.1],
            one_class=one_class,
        )
        for one_class in (0, 1)
    },
}


@pytest.mark.parametrize("case", NODES.values(), ids=NODES)
def test_node(case):
    expect_agreement(*case, tolerance=1e-4)


def test_an_unknown_category_fails_the_run_if_the_model_says_so():
    model, feeds = ml("OneHotEncoder", [CODES], cats_int64s=[5, 1, 3], zeros=0)
    with pytest.raises(kiln.Error, match="none of the categories"):
        kiln.compile(model, target="host")(feeds)


def test_strings_pass_through_the_operators_that_move_them():
    model = parse(
        """(int64[n] x) => (string[] y, int64[] z) <string[3] classes = {"a", "b", "c"}> {
            picked = ai.onnx.ml.ArrayFeatureExtractor(classes, x)
            row = Reshape(picked, flat)
            same = Cast<to=8>(row)
            y = Concat<axis=0>(same, classes)
            z = ai.onnx.ml.LabelEncoder<keys_strings=["c", "a"], values_int64s=[30, 10]>(y)
        }""",
        flat=[-1],
    )
    expect_agreement(model, {"x": np.int64([2, 0, 1, 2])})
    assert kiln.compile(model, target="host").metadata["kiln.labels.y"] == '["a","b","c","a","b","c"]'


def test_an_input_of_strings_is_refused_by_name():
    model = parse(
        "(string[n] city) => (int64[] y) "
        '{ y = ai.onnx.ml.LabelEncoder<keys_strings=["a"], values_int64s=[1]>(city) }'
    )
    with pytest.raises(kiln.CompileError, match="input 'city': strings are not supported"):
        kiln.compile(model)
