"""How to make a fresh detector, from `NAME:key=value,...` or from an example of one."""

import ast
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from streamgauge._errors import UsageError
from streamgauge.detectors import BY_NAME, Detector
from streamgauge.sources.streams import Stream

MAX_SEEDS = 100


@dataclass(frozen=True)
class Spec:
    """A detector that has not been made yet. Each stream gets its own.

    >>> spec = parse("oesnn:window=300")
    >>> detector = spec.but(epsilon=5).build()
    >>> detector.window, detector.epsilon
    (300, 5.0)
    """

    name: str
    make: Callable[..., Any]
    accepts: Sequence[str]
    parameters: Mapping[str, Any] = field(default_factory=dict)
    compiled: bool = True  # Otherwise it runs in Python, and holds the GIL.

    def but(self, /, **changes: Any) -> "Spec":
        """The same with other parameters. Those that it does not `accept` are ignored."""
        changes = {key: value for key, value in changes.items() if key in self.accepts}
        return dataclasses.replace(self, parameters={**self.parameters, **changes})

    def build(self) -> Any:
        """A detector: it has `run(values)` and `multivariate`."""
        try:
            return self.make(**self.parameters)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{self.name}: {error}") from None

    def describe(self) -> dict[str, Any]:
        """Every parameter in force and, if it is not the detector's own, the alarm rule."""
        built = self.build()
        parameters = dataclasses.asdict(built) if self.compiled else built.model._get_params()
        shown = {key: v if _fits_json(v) else _brief(v) for key, v in parameters.items()}
        return {"parameters": shown, **({"rule": built.rule} if hasattr(built, "rule") else {})}

    def settings(self) -> dict[str, Any]:
        """The class and every parameter, as plain data: equal for specs that build the same."""
        built = self.build()
        kind = type(built if self.compiled else built.model)
        return {"name": kind.__name__, **self.describe()["parameters"]}


def _fits_json(value: Any) -> bool:
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, int | str | None)


def _brief(value: Any) -> str:
    match value:
        case (type() as cls, dict() as parameters):  # How River lists a model within a model.
            inner = ", ".join(f"{key}={_brief(v)}" for key, v in parameters.items())
            return f"{cls.__name__}({inner})"
        case dict():
            return repr(dict(value))
    return getattr(value, "__name__", None) or str(value)


def literal(text: str) -> Any:
    """A number, a bool or None as Python writes it, whatever its case; otherwise the text."""
    try:
        return ast.literal_eval(text.strip().capitalize())
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text.strip()


def check_seeds(seeds: int) -> None:
    if not 1 <= seeds <= MAX_SEEDS:
        raise UsageError(f"the number of seeds must be from 1 to {MAX_SEEDS}, not {seeds}")


def read_settings(name: str, text: str, accepts: Sequence[str] | None) -> dict[str, Any]:
    """`key=value,...` for the detector `name`, which `accepts` those keys, or any if None."""
    settings = {}
    for setting in filter(None, text.split(",")):
        key, _, value = (part.strip() for part in setting.partition("="))
        settings[key] = literal(value)
        if settings[key] == "" or (accepts is not None and key not in accepts):
            keys = "" if accepts is None else f", with keys: {', '.join(accepts) or 'none'}"
            raise UsageError(f"{name} has no setting {key!r}; give key=value{keys}")
    return settings


def parse(text: str, seed: int = 0) -> Spec:
    """`oesnn`, `oesnn:window=300,epsilon=4`, or `river:HalfSpaceTrees:n_trees=25`."""
    name, _, settings = text.partition(":")
    if name.casefold() == "river":
        from streamgauge.river import wrapper

        name, _, settings = settings.partition(":")
        cls = wrapper.detector_class(name)
        make = partial(wrapper.from_class, cls)
        spec = Spec(text, make, wrapper.settings_of(make(seed=None).model), compiled=False)
    elif name.casefold() in BY_NAME:
        spec = of_class(text, BY_NAME[name.casefold()])
    else:
        known = ", ".join(BY_NAME)
        raise UsageError(f"unknown detector {name!r}; choose from {known} and river:ClassName")
    named = read_settings(name, settings, spec.accepts)
    spec = spec.but(seed=seed).but(**named)
    spec.build()  # A wrong value is refused now, before any data is read.
    # No grid may change a setting that the name states. Further seeds count on from a stated one.
    return dataclasses.replace(
        spec, accepts=[key for key in spec.accepts if key == "seed" or key not in named]
    )


def of_class(name: str, cls: type[Detector]) -> Spec:
    return Spec(name, cls, [field.name for field in dataclasses.fields(cls)])


def like(detector: Any, seed: int = 0) -> Spec:
    """From a name, or from one of our detectors or River's, which is left as it is."""
    if isinstance(detector, str):
        return parse(detector, seed)
    if isinstance(detector, Detector):
        names = {cls: name for name, cls in BY_NAME.items()}
        spec = of_class(names.get(type(detector), type(detector).__name__), type(detector))
        return spec.but(**dataclasses.asdict(detector))
    from river import base

    from streamgauge.river import detectors, wrapper

    if not isinstance(detector, base.Base):
        raise UsageError(
            f"{detector!r} is no detector: give a name, one of ours, or one of River's"
        )
    if isinstance(detector, detectors.Native) and getattr(detector, "feature", None) is None:
        return like(detector.detector)
    accepts = wrapper.settings_of(detector)
    spec = Spec(str(detector), partial(wrapper.from_model, detector), accepts, compiled=False)
    return spec.but(seed=seed if (own := getattr(detector, "seed", None)) is None else own)


def default_detector(width: int, seed: int = 0) -> Spec:
    """Our best detector for one series, or for several columns."""
    several = "shape" if "shape" in BY_NAME else "hst"
    return parse("novelty" if width == 1 else several, seed)


def default_for(stream: Stream, seed: int = 0) -> Spec:
    return default_detector(len(next(stream.chunks()).columns), seed)
