"""How to make a fresh session model, from `NAME:key=value,...` or from an example of one."""

import copy
import inspect
from functools import partial
from typing import Any

from streamgauge._errors import UsageError
from streamgauge.engine.specs import Spec, read_settings
from streamgauge.logs import BY_NAME, Estimator, Model
from streamgauge.logs.models.encodings import Embed


def model_spec(model: Any, seed: int = 0, encoding: str | Embed | None = None) -> Spec:
    """From a name, one of our models, River's or scikit-learn's. An example is left as it is.

    >>> model_spec("next-log:top=3").build()
    NextLog(window=2, top=3)
    """
    spec, own = _named(model) if isinstance(model, str) else (_like(model), {})
    shared = {"seed": seed, "random_state": seed} | ({"encoding": encoding} if encoding else {})
    spec = spec.but(**shared).but(**own)
    spec.build()  # A wrong value is refused now, before any data is read.
    return spec


def _named(text: str) -> tuple[Spec, dict[str, Any]]:
    name, _, settings = text.partition(":")
    family, make = name.casefold(), BY_NAME.get(name.casefold())
    if family in ("river", "sklearn"):
        name, _, settings = settings.partition(":")
    if family == "river":
        from streamgauge.experiments.logs import river_model as log_river

        cls = log_river.river_class(name)
        spec = Spec(text, partial(log_river.from_class, cls), _keywords(cls), compiled=False)
    elif family == "sklearn":
        cls = _sklearn_class(name)
        spec = Spec(text, partial(_from_class, cls), ["encoding", *_keywords(cls)])
    elif make:
        if inspect.getfullargspec(make).varkw:  # It hands them to a library, which checks them.
            own = read_settings(name, settings, None)
            return Spec(text, make, [*_keywords(make), *own]), own
        spec = Spec(text, make, _keywords(make))
    else:
        known = ", ".join(BY_NAME)
        raise UsageError(
            f"unknown model {name!r}; choose from {known}, river:Class and sklearn:Class"
        )
    return spec, read_settings(name, settings, spec.accepts)


def _like(model: Any) -> Spec:
    if isinstance(model, Model):
        names = {make: name for name, make in BY_NAME.items()}
        return Spec(names.get(type(model), type(model).__name__), partial(copy.deepcopy, model), [])
    if hasattr(model, "learn_one"):
        from streamgauge.experiments.logs.river_model import RiverModel

        return Spec(str(model), partial(RiverModel, model), [], compiled=False)
    return Spec(type(model).__name__, partial(_from_example, model), ["encoding", "seed"])


def _from_example(model: Any, /, encoding: str | Embed = "counts", seed: int = 0) -> Estimator:
    """Whatever part of it has no seed of its own takes the run's."""
    built = Estimator(model, encoding)
    settings = built.estimator.get_params() if hasattr(model, "get_params") else {}
    for name, value in settings.items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            built.estimator.set_params(**{name: seed})
    return built


def _keywords(function: Any) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind is not p.VAR_KEYWORD]


def _sklearn_class(name: str) -> Any:
    from sklearn.utils import all_estimators

    for known, cls in all_estimators():
        if known.casefold() == name.casefold():
            return cls
    raise UsageError(f"scikit-learn has no estimator {name!r}")


def _from_class(cls: Any, /, encoding: str | Embed = "counts", **parameters: Any) -> Estimator:
    return Estimator(cls(**parameters), encoding)
