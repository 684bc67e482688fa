"""Keeps workers from running the user's script again, so that it needs no `__main__` guard."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import NamedTuple

MAIN, WORKERS_MAIN = "__main__", "__mp_main__"


class _WorkBegins(BaseException):
    """Stops the script in a worker. It is not an Exception, which the script might catch."""


class Script(NamedTuple):
    file: str
    package: str | None

    @classmethod
    def running(cls) -> Script | None:
        main = sys.modules[MAIN]
        return cls(file, main.__package__) if (file := getattr(main, "__file__", None)) else None

    def define(self) -> None:
        """Run the script in a worker up to its first nasyolo call. Its custom blocks are registered by then."""
        loader = importlib.machinery.SourceFileLoader(WORKERS_MAIN, self.file)
        module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(WORKERS_MAIN, loader))
        vars(module).update(__file__=self.file, __package__=self.package, __spec__=None, _nasyolo_defining=True)
        sys.modules[MAIN] = sys.modules[WORKERS_MAIN] = module
        with suppress(_WorkBegins):
            loader.exec_module(module)


def leave_if_worker() -> None:
    if hasattr(sys.modules[MAIN], "_nasyolo_defining"):
        raise _WorkBegins


@contextmanager
def main_hidden() -> Iterator[None]:
    """Hide the script, so that a process spawned inside this block does not import it."""
    main, sys.modules[MAIN] = sys.modules[MAIN], ModuleType(MAIN)
    try:
        yield
    finally:
        sys.modules[MAIN] = main
