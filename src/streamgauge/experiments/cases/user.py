"""A user's Python method. The names of its parameters declare its inputs."""

import copy
import importlib
import inspect
import multiprocessing
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from streamgauge._errors import DataError, UsageError
from streamgauge.scoring.labels import as_label
from streamgauge.sources.benchmarks.cases import PARTS, Answer, Case, is_anomalous


class UserMethod(NamedTuple):
    name: str
    inputs: str
    trained: bool
    source: Any  # The method, or "module:name", which any process can import for itself.
    code: str  # The text of its file, if a name is all that there is to it.


def user_method(source: Any) -> UserMethod:
    """From a function, a class, an object that can be called, or "module:name" for one."""
    method = _load(source)
    named = method if hasattr(method, "__name__") else type(method)
    name = source if isinstance(source, str) else named.__name__
    try:
        call = method.__call__ if inspect.isclass(method) else method
        parameters = inspect.signature(call).parameters
    except (TypeError, ValueError):
        raise UsageError(f"{source!r} is no method: it cannot be called") from None
    taken = tuple(part for part in PARTS["both"] if part in parameters)
    if not taken:
        raise UsageError(
            f"{name} must declare its inputs, by parameters named metrics, logs or both of these"
        )
    code = ""
    if isinstance(source, str):
        with suppress(OSError, TypeError):
            code = inspect.getsource(_module(source))
    inputs = next(key for key, parts in PARTS.items() if parts == taken)
    return UserMethod(name, inputs, hasattr(method, "fit"), source, code)


def answer_cases(
    method: UserMethod, train: Sequence[Case], test: Sequence[Case], seed: int
) -> list[list[Answer]]:
    """The answers for `test` of a fresh copy of the method, fitted to `train` if it learns."""
    # In a worker process, standard output is still the command's, which may be a record.
    with redirect_stdout(sys.stderr) if multiprocessing.parent_process() else nullcontext():
        model = _load(method.source)
        with _blaming(f"{method.name} failed before its first answer"):
            if inspect.isclass(model):
                model = model(**{"seed": seed} if _takes_seed(model) else {})
            elif method.trained:
                model = copy.deepcopy(model)
            if method.trained:
                scenarios = [case.scenario for case in train]
                views = [case.view(method.inputs) for case in train]
                model.fit(views, list(map(is_anomalous, scenarios)), scenarios)
        answers = []
        for case in test:
            with _blaming(f"{method.name} failed on {case.name}"):
                given = model(**case.view(method.inputs))
            answers.append(_checked(given, f"the answer of {method.name} for {case.name}"))
    return [answers]


def _takes_seed(cls: type) -> bool:
    return "seed" in inspect.signature(cls).parameters


def _checked(given: Any, name: str) -> Answer:
    pair = isinstance(given, tuple | list) and len(given) == 2
    alarm, scenario = given if pair else (given, None)
    if not isinstance(scenario, str | None):
        raise DataError(f'{name} has the scenario {scenario!r}; give its name, such as "anom_1"')
    return as_label(alarm, name), scenario and str(scenario)


def _load(source: Any) -> Any:
    if not isinstance(source, str):
        return source
    with _blaming(f"{source} cannot be loaded"):
        return getattr(_module(source), source.rpartition(":")[2])


def _module(source: str) -> ModuleType:
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # Last, so that no file here hides a library.
    return importlib.import_module(source.rpartition(":")[0].removesuffix(".py"))


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    """The command shows no traceback, so the message says where the user's code failed."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [f for f in frames if f.filename != __file__ and "importlib" not in f.filename]
        where = f" ({theirs[0].filename}, line {theirs[0].lineno})" if theirs else ""
        raise UsageError(f"{what}: {type(error).__name__}: {error}{where}") from error
