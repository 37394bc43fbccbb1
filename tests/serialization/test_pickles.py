"""Pickles from release 0.2.1 load with all their state, and new ones name only stable modules."""

import dataclasses
import io
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pds_fast
from tests.pickle_cases import CASES, DIRECTORY, convert_to_json
from tests.subprocesses import run_python

EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
STABLE_MODULES = {"pds_fast", "pds_fast.model", "pds_fast.exceptions"}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def load_fixture(name):
    return pickle.loads((DIRECTORY / f"{name}.pkl").read_bytes())


def find_pickled_modules(instance):
    """Return the modules of pds_fast that a new pickle of `instance` names."""
    modules = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    RecordingUnpickler(io.BytesIO(pickle.dumps(instance))).load()
    return {module for module in modules if module.startswith("pds_fast")}


def assert_values_close(actual, expected, key):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), key
        for name in expected:
            assert_values_close(actual[name], expected[name], f"{key}.{name}")
    elif np.asarray(expected).dtype.kind == "f":
        # A new fit agrees only to the solver's tolerance.
        tolerance = 1e-5 if key.endswith(("refit_coef", "clone_coef")) else 1e-11
        assert_allclose(actual, expected, tolerance, tolerance, err_msg=key, strict=True)
    else:
        assert actual == expected, key


@pytest.mark.parametrize("pickle_again", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_unpickled_object_gives_recorded_values(name, pickle_again, monkeypatch):
    monkeypatch.chdir(DIRECTORY)  # The pickled Scan holds a relative path.
    instance = load_fixture(name)
    if pickle_again:
        instance = pickle.loads(pickle.dumps(instance))
    if dataclasses.is_dataclass(instance):
        assert all(hasattr(instance, field.name) for field in dataclasses.fields(instance))
    _, observe = CASES[name]
    assert_values_close(convert_to_json(observe(instance)), EXPECTED[name], name)


def test_fixtures_match_cases():
    assert {path.stem for path in DIRECTORY.glob("*.pkl")} == CASES.keys() == EXPECTED.keys()


@pytest.mark.parametrize("name", CASES)
def test_new_pickle_names_only_stable_modules(name, monkeypatch):
    monkeypatch.chdir(DIRECTORY)
    build, observe = CASES[name]
    instances = [load_fixture(name)]
    if name != "logistic_regression_elasticnet":  # A new estimator would require l1_ratio.
        instances.append(build())
    for instance in instances:
        observe(instance)  # This fills any cached attributes.
        assert set() < find_pickled_modules(instance) <= STABLE_MODULES


def test_pickled_public_definitions_name_only_stable_modules():
    for name in set(dir(pds_fast)) - {"__version__"}:
        assert set() < find_pickled_modules(getattr(pds_fast, name)) <= STABLE_MODULES, name


def test_fixtures_load_before_pds_fast_is_imported():
    # The first module that a pickle names triggers the import of pds_fast. The fixtures are grouped
    # by that module, and each group loads in a fork of an interpreter that has only dependencies.
    run_python(f"""
        import os, pathlib, pickle, re, sys
        import sklearn.feature_selection, sklearn.model_selection
        groups = dict()
        for path in pathlib.Path({str(DIRECTORY)!r}).glob("*.pkl"):
            data = path.read_bytes()
            groups.setdefault(re.search(rb"pds_fast[a-z_.]*", data)[0], []).append(data)
        assert groups and "pds_fast" not in sys.modules
        for module, pickles in groups.items():
            if not (child := os.fork()):
                for data in pickles:
                    pickle.loads(data)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0, module
    """)
