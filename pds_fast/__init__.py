"""Fast logistic regression, linear SVMs and information-gain splits."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from pds_fast.serialization.pickle_migration import OldModuleImporter
from pds_fast.utils.version import PACKAGE_VERSION

__version__ = PACKAGE_VERSION

sys.meta_path.append(OldModuleImporter())

# Each name is imported on first use, so that a process that only predicts never imports SciPy.
# Type checkers read the imports below instead; tests/test_public_api.py checks that both agree.
_NAMES_BY_MODULE = {
    "backends.fused": "show_config",
    "estimators.classic": "InformationGainClassifier LogitLeastSquares",
    "estimators.cross_validation": "LogisticRegressionCV",
    "estimators.linear": "LinearSVC LogisticRegression",
    "exceptions": "ConvergenceWarning SeparationWarning SingularMatrixError",
    "inference.summary": "Summary",
    "io.scan": "Scan scan",
    "logistic_model.costs": "classify cost_cross_entropy cost_information_gain cost_mean_square "
    "gradient_cost_information_gain",
    "logistic_model.gradient": "fitting_gradient_cross_entropy fitting_gradient_svm",
    "logistic_model.information_gain": "fitting_gradient_ig fitting_orthogonal_ig information_gain",
    "logistic_model.initialization": "get_w0_corner_mean_method get_w0_mean_method "
    "get_w0_mean_square_method",
    "logistic_model.iteration_config": "IterationConf",
    "logistic_model.learning_curves": "DiagnosticCurves learning_curves",
    "logistic_model.least_squares": "fitting_logit_mean_square fitting_logit_weighted_mean_square",
    "logistic_model.softmax_regression": "SoftmaxRegression sigmoid softmax",
    "model": "Model load",
    "solvers.base": "Progress",
    "training.fit": "fit",
    "training.fit_path": "fit_path",
    "training.path_progress": "PathProgress",
    "training.regularization_path": "RegularizationPath",
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}

if TYPE_CHECKING:
    from pds_fast.backends.fused import show_config as show_config
    from pds_fast.estimators.classic import (
        InformationGainClassifier as InformationGainClassifier,
        LogitLeastSquares as LogitLeastSquares,
    )
    from pds_fast.estimators.cross_validation import LogisticRegressionCV as LogisticRegressionCV
    from pds_fast.estimators.linear import (
        LinearSVC as LinearSVC,
        LogisticRegression as LogisticRegression,
    )
    from pds_fast.exceptions import (
        ConvergenceWarning as ConvergenceWarning,
        SeparationWarning as SeparationWarning,
        SingularMatrixError as SingularMatrixError,
    )
    from pds_fast.inference.summary import Summary as Summary
    from pds_fast.io.scan import Scan as Scan, scan as scan
    from pds_fast.logistic_model.costs import (
        classify as classify,
        cost_cross_entropy as cost_cross_entropy,
        cost_information_gain as cost_information_gain,
        cost_mean_square as cost_mean_square,
        gradient_cost_information_gain as gradient_cost_information_gain,
    )
    from pds_fast.logistic_model.gradient import (
        fitting_gradient_cross_entropy as fitting_gradient_cross_entropy,
        fitting_gradient_svm as fitting_gradient_svm,
    )
    from pds_fast.logistic_model.information_gain import (
        fitting_gradient_ig as fitting_gradient_ig,
        fitting_orthogonal_ig as fitting_orthogonal_ig,
        information_gain as information_gain,
    )
    from pds_fast.logistic_model.initialization import (
        get_w0_corner_mean_method as get_w0_corner_mean_method,
        get_w0_mean_method as get_w0_mean_method,
        get_w0_mean_square_method as get_w0_mean_square_method,
    )
    from pds_fast.logistic_model.iteration_config import IterationConf as IterationConf
    from pds_fast.logistic_model.learning_curves import (
        DiagnosticCurves as DiagnosticCurves,
        learning_curves as learning_curves,
    )
    from pds_fast.logistic_model.least_squares import (
        fitting_logit_mean_square as fitting_logit_mean_square,
        fitting_logit_weighted_mean_square as fitting_logit_weighted_mean_square,
    )
    from pds_fast.logistic_model.softmax_regression import (
        SoftmaxRegression as SoftmaxRegression,
        sigmoid as sigmoid,
        softmax as softmax,
    )
    from pds_fast.model import Model as Model, load as load
    from pds_fast.solvers.base import Progress as Progress
    from pds_fast.training.fit import fit as fit
    from pds_fast.training.fit_path import fit_path as fit_path
    from pds_fast.training.path_progress import PathProgress as PathProgress
    from pds_fast.training.regularization_path import RegularizationPath as RegularizationPath
else:
    # A star import must work without the sklearn extra.
    __all__ = sorted(name for name, module in _MODULES.items() if "estimators" not in module)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*_MODULES, "__version__"]
