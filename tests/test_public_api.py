"""The lazily imported names of `pds_fast` support type checkers and introspection."""

import ast
import inspect
import pydoc
import typing
from importlib import import_module
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.utils import estimator_html_repr

import pds_fast
from tests.problems import make_gaussian_problem

DEFINITIONS = {name: getattr(pds_fast, name) for name in dir(pds_fast) if name != "__version__"}
ESTIMATOR_CLASSES = [
    definition
    for definition in DEFINITIONS.values()
    if inspect.isclass(definition) and issubclass(definition, BaseEstimator)
]


def test_type_checker_imports_match_lazy_names():
    statements = ast.parse(Path(pds_fast.__file__).read_text()).body
    [type_checking_block] = (node.body for node in statements if isinstance(node, ast.If))
    exported = {
        alias.asname: getattr(import_module(node.module), alias.name)
        for node in type_checking_block
        for alias in node.names
    }
    assert exported == DEFINITIONS


@pytest.mark.parametrize("name", DEFINITIONS)
def test_public_definition_supports_introspection(name):
    definition = DEFINITIONS[name]
    assert inspect.getdoc(definition).splitlines()[0] in pydoc.render_doc(definition)
    assert isinstance(typing.get_type_hints(definition), dict)
    if name != "SingularMatrixError":  # It inherits a built-in constructor, which has no signature.
        assert "self" not in inspect.signature(definition).parameters


def test_summary_return_annotation_resolves():
    assert typing.get_type_hints(pds_fast.Model.summary)["return"] is pds_fast.Summary


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_estimator_supports_clone_and_html_repr(estimator_class):
    estimator = estimator_class().fit(*make_gaussian_problem(60, 2))
    duplicate = clone(estimator)
    assert duplicate.get_params() == estimator.get_params()
    assert not hasattr(duplicate, "coef_")
    for instance in (estimator, duplicate):
        assert estimator_class.__name__ in estimator_html_repr(instance)
