"""Resolves the internal module paths that pickles from release 0.2.1 contain.

`pickle` imports a class's module by name, so each old path is served by an import hook. The module
that it creates forwards attribute access to the public names of `pds_fast`.
"""

from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_OLD_MODULE_PREFIXES = ("pds_fast.data.", "pds_fast.faces.", "pds_fast.solvers.result.")
_PRIVATE_CLASS_MODULES = {"Dialect": "pds_fast.io.scan"}


class OldModuleImporter:
    """A `sys.meta_path` finder and loader for the module paths of release 0.2.1."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        """Return a spec for an old module or its parent package, and None for any other name."""
        if not f"{name}.".startswith(_OLD_MODULE_PREFIXES):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Use the default module type."""

    def exec_module(self, module: ModuleType) -> None:
        """Make `module` resolve each name to its current definition."""
        vars(module)["__getattr__"] = _get_current_definition


def _get_current_definition(name: str) -> object:
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(import_module(_PRIVATE_CLASS_MODULES.get(name, "pds_fast")), name)
