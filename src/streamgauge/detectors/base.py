"""The contract that every detector keeps: parameters, a state in one flat buffer, and a kernel."""

import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from streamgauge._arrays import FEW, Bools, Floats, as_array, check_lengths, few
from streamgauge._compiled.buffers import pack
from streamgauge._compiled.methods import compiled
from streamgauge._errors import DataError, UsageError
from streamgauge._guarded import Guarded, attributes_of, exclusive
from streamgauge._time.spans import as_times, respelt
from streamgauge.detectors import one_event
from streamgauge.detectors.calling import MAX_CAUSES, PEEK, RANGE, STEP, Causes, Program, drive

MAX_WINDOW = 10_000_000
_BLOCK = 1 << 16  # Values a kernel call, so that Ctrl-C never waits long.


class Detection(NamedTuple):
    """One score and one alarm for each event."""

    scores: Floats
    alarms: Bools


class Explanation(NamedTuple):
    """A `Detection`, and for each event up to three columns that raised its alarm, or -1."""

    scores: Floats
    alarms: Bools
    causes: Causes


class Expectation(NamedTuple):
    """A `Detection`, and for each event the value and the range that were expected, or NaN."""

    scores: Floats
    alarms: Bools
    expected: Floats
    low: Floats
    high: Floats


@dataclass(eq=False)
class Detector(Guarded):
    """A causal detector: it scores each event, then learns from it.

    A missing value (NaN, an infinity or a masked one) scores 0, raises no alarm and teaches
    nothing. An event with any column missing is missing, unless the class `takes_gaps`: its
    kernel is then given each event that has any column.

    A subclass is a dataclass of parameters, with `new_state` and a static Numba function:

        kernel(parameters, tables, state, values, scores, alarms, causes, learn)

    `parameters` has the dataclass's numbers and flags as attributes. `tables` and `state` are the
    buffers from `new_tables` and `new_state`. `values` has shape (n, width), with n > 0 and nothing
    missing. The kernel fills in `scores` and `alarms`, which start as 0 and False. It may name the
    columns behind an alarm in `causes`, of shape (n, 3). If `learn` is 0, there is one event and
    `state` must stay as it is.

    If the class `reads_time`, `values` has one more column: the time in seconds, or 0 for none. If
    it `gives_range`, three more follow, for the kernel to fill: the expected value, low and high.
    """

    __slots__ = ("_call_buffer", "_edited", "_program", "_state", "_width")

    multivariate: ClassVar[bool] = False
    takes_gaps: ClassVar[bool] = False
    reads_time: ClassVar[bool] = False
    gives_range: ClassVar[bool] = False
    kernel: ClassVar[Callable[..., None]]

    # The parameters that may change while what was learnt is kept.
    alarm_settings: ClassVar[tuple[str, ...]] = ()

    # To change the layout of the state, add a step: (detector, width, old state) -> new state.
    UPGRADES: ClassVar[tuple[Callable[[Any, int, Floats], Floats], ...]] = ()

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        self._width, self._state, self._edited = 0, np.zeros(0), False
        self._call_buffer = self._program = None
        return self

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Where a subclass has its own `step`, the two halves must go through that."""
        super().__init_subclass__(**kwargs)
        cls.__post_init__ = _noting_the_check(cls.__post_init__)  # type: ignore[method-assign]
        if cls.step is not Detector.step:
            for name, half in (("score_one", _score_by_step), ("learn_one", _learn_by_step)):
                if getattr(cls, name) is getattr(Detector, name):
                    setattr(cls, name, half)

    def __post_init__(self) -> None:
        """A subclass checks its parameters here."""
        self._width: int
        self._state: Floats
        self._edited: bool  # Whether a parameter has been set since that check.
        self._program: Program | None
        self._call_buffer: Floats | None

    def __setattr__(self, name: str, value: Any) -> None:
        """The kernel has a copy of the parameters, and the state was laid out by them."""
        if name not in self.__dataclass_fields__:
            object.__setattr__(self, name, value)
            return
        with self._lock:
            if self._width and name in _kernels_fields(type(self)):
                if name not in self.alarm_settings:
                    raise UsageError(
                        f"{name} cannot change once a detector has learnt; make a new one"
                    )
                trial = copy.copy(self)
                trial._width = 0
                setattr(trial, name, value)
                trial.__post_init__()
                value = getattr(trial, name)
                # In this order, as the call buffer points into the program.
                self._call_buffer = self._program = None
            object.__setattr__(self, name, value)
            self._edited = True

    def new_state(self, width: int) -> Floats:
        """A flat float64 buffer for all that will be learnt from events of `width` columns."""
        return np.zeros(0)

    def new_tables(self, width: int) -> Floats:
        """A flat float64 buffer that follows from the parameters. Keys share it; it is not saved.

        The kernel only reads it, except that a `PEEK` may leave notes in it for a `CONFIRM`.
        """
        return np.zeros(0)

    @property
    def width(self) -> int:
        """The number of columns, which the first event learnt fixes. Until then it is 0."""
        return self._width

    @property
    def state(self) -> Floats:
        """All that has been learnt: the buffer itself, not a copy. It is empty at first."""
        return self._state[:]

    def run(self, values: ArrayLike, causes: Causes | None = None, t: Any = None) -> Detection:
        """Score and learn a batch, of shape (n,) or (n, d). A second call continues the stream.

        If given, `causes` is an int32 array of shape (n, 3) to fill as `explain` does. `t` has the
        events' times, as datetimes or seconds, for a detector that reads them.
        """
        if causes is None and t is None and (short := few(values)):
            found = nothing_found(len(short))
            if self._run_few(short, *found):
                return found
        return self._scan(self._laid_out(values, t), causes, STEP)

    @compiled(one_event.run_few, "_call_buffer")
    def _run_few(self, values: list[Any], scores: Floats, alarms: Bools) -> bool:
        """Run a list of numbers if that is quick, and say so."""
        return False

    def forecast(self, values: ArrayLike, t: Any = None) -> Expectation:
        """As `run`, with what was expected of each event, if this detector says."""
        events = self._laid_out(values, t)
        return Expectation(*self._scan(events, None, STEP), *self.ranges_in(events).T)

    def explain(self, values: ArrayLike, t: Any = None) -> Explanation:
        """As `run`, with the columns that raised each alarm, if this detector names them."""
        events = self._laid_out(values, t)
        causes = np.empty((len(events), MAX_CAUSES), np.int32)
        return Explanation(*self._scan(events, causes, STEP), causes)

    @compiled(one_event.step, "_call_buffer")
    def step(self, x: Any, learn: bool = True, t: Any = None) -> tuple[float, bool]:
        """The score and alarm of one event, which is then learnt from."""
        return self._step(x, STEP if learn else PEEK, t)

    @compiled(one_event.score_one, "_call_buffer")
    def score_one(self, x: Any, t: Any = None) -> float:
        """The score that `x` would get as the next event. It changes nothing."""
        return self._step(x, PEEK, t)[0]

    @compiled(one_event.learn_one, "_call_buffer")
    def learn_one(self, x: Any, t: Any = None) -> None:
        """Learn from `x`. Straight after `score_one(x)`, that work is not done again."""
        self._step(x, STEP, t)

    def _step(self, x: Any, learn: int, t: Any) -> tuple[float, bool]:
        if self.reads_time and (plain := respelt(t)) is not t:  # Try the compiled method again.
            return Detector.step(self, x, learn == STEP, plain)
        score, alarm = self._scan(self._laid_out(one_row(x), t if t is None else [t]), None, learn)
        return score.item(), alarm.item()

    def _laid_out(self, values: ArrayLike, t: Any) -> Floats:
        return self.with_room(self.as_events(values, self._width), t)

    @property
    def extra_columns(self) -> int:
        """How many columns the kernel gets after an event's own."""
        return self.reads_time + RANGE * self.gives_range

    def with_room(self, events: Floats, t: Any) -> Floats:
        """Checked `events`, with the `extra_columns`."""
        if not self.extra_columns:
            return events
        wide = np.zeros((len(events), events.shape[1] + self.extra_columns))
        wide[:, : events.shape[1]] = events
        if self.reads_time and t is not None:
            times = kernel_times(t)
            check_lengths(values=len(events), t=len(times))
            wide[:, events.shape[1]] = times
        return wide

    def any_present(self, events: Floats) -> bool:
        first = len(events) > 0 and all(map(math.isfinite, events[0].tolist()))
        return first or bool(self._present(events).any())

    def _present(self, events: Floats) -> Bools:
        return np.asarray((np.any if self.takes_gaps else np.all)(np.isfinite(events), axis=1))

    def ranges_in(self, events: Floats) -> Floats:
        """Of shape (n, 3), from `with_room`'s array once the kernel has run."""
        if not self.gives_range:
            return np.full((len(events), RANGE), np.nan)
        present = self._present(events[:, : -self.extra_columns])[:, None]
        return np.where(present, events[:, -RANGE:], np.nan)

    @exclusive
    def _scan(self, events: Floats, causes: Causes | None, learn: int) -> Detection:
        check_causes(causes, len(events))
        if not self._width:
            if not self.any_present(events[:, : events.shape[1] - self.extra_columns]):
                return nothing_found(len(events))
            if self._edited:
                self.__post_init__()
            width = events.shape[1] - self.extra_columns
            if not learn:
                return scan(self.program(width), self.fresh_state(width), events, causes, STEP)
            self._state, self._width = self.fresh_state(width), width
        # Another thread may have just fixed the width.
        check_width(events, self._width + self.extra_columns)
        program = self._program = self._program or self.program(self._width)
        if len(events) <= FEW and self._call_buffer is None:
            self._call_buffer = self.call_buffer(program, self._state, self._width)
        # The kernel releases the GIL. With no call buffer, other threads wait for the lock.
        call_buffer, self._call_buffer = self._call_buffer, None
        try:
            return scan(program, self._state, events, causes, learn)
        finally:
            one_event.forget_event(call_buffer)
            self._call_buffer = call_buffer if program is self._program else None

    @exclusive
    def pinned(self, width: int) -> tuple[Any, ...]:
        """Its call buffer, room for an event, and then all that the buffer points into."""
        self.as_events(np.zeros((1, width)), self._width)
        if not self._width:
            self.__post_init__()
            self._state, self._width = self.fresh_state(width), width
        program = self._program = self._program or self.program(width)
        if self._call_buffer is None:
            self._call_buffer = self.call_buffer(program, self._state, width)
        if self._call_buffer is None:
            raise UsageError("with NUMBA_DISABLE_JIT, use the detector's own step")
        needs = self._state, program.handle[2], program.record.view(np.uint8)
        return self._call_buffer, np.zeros(width), *needs

    def call_buffer(self, program: Program, state: Floats, width: int) -> Floats | None:
        return one_event.new_call_buffer(program, state, width, self.reads_time, self.extra_columns)

    def as_events(self, values: ArrayLike, width: int = 0) -> Floats:
        """`values` as a read-only array of shape (n, d), where d must be `width` if that is set."""
        events = as_events(values)
        columns = events.shape[1]
        if columns > 1 and not self.multivariate:
            raise DataError(f"{type(self).__name__} reads one series, not {columns} columns")
        check_width(events, width)
        return events

    def parameters(self) -> dict[str, Any]:
        """The arguments that would make this detector afresh."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init}

    def program(self, width: int) -> Program:
        """The kernel, ready to run on any state of that width."""
        numbers: dict[str, float] = {}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if type(value) is field.type and type(value) in (bool, int, float):
                numbers[field.name] = value
            elif "choices" in field.metadata:
                numbers[field.name] = field.metadata["choices"].index(value)
            elif isinstance(value, bool | np.bool_):
                numbers[field.name] = bool(value)
            elif isinstance(value, Integral) and field.type not in (float, "float"):
                numbers[field.name] = int(value)
            elif isinstance(value, Real):
                numbers[field.name] = float(value)
        least = self.extra_columns + (1 if self.takes_gaps else width)
        function: Any = getattr(type(self), "kernel", None)
        return Program(function, numbers, _flat(self.new_tables(width), "new_tables"), least)

    def fresh_state(self, width: int) -> Floats:
        """`new_state`, checked."""
        return _flat(self.new_state(width), "new_state")

    def upgraded(self, states: Floats, width: int, version: int) -> Floats:
        """Saved states of that `version`, one a row, as the kernel needs them today."""
        name = type(self).__name__
        if not 1 <= version <= len(self.UPGRADES) + 1:
            raise DataError(f"its {name} is of version {version}, a newer one; upgrade streamgauge")
        if width < 1 or (width > 1 and not self.multivariate):
            raise DataError(f"its {name} cannot have {width} columns")
        for upgrade in self.UPGRADES[version - 1 :]:
            states = np.array([upgrade(self, width, state) for state in states])
        size = len(self.new_state(width))
        if states.dtype != np.float64 or states.shape[1:] != (size,):
            raise DataError(f"the state of its {name} must be {size:,} numbers of type float64")
        return np.require(states, requirements=["C", "A", "W"])

    def to_saved(self) -> dict[str, Any]:
        learnt = {"version": len(self.UPGRADES) + 1, "width": self._width, "state": self._state}
        return {"parameters": self.parameters(), **learnt}

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> Self:
        self = cls(**saved["parameters"])
        if width := saved["width"]:
            (self._state,) = self.upgraded(saved["state"][None], width, saved["version"])
            self._width = width
        return self

    def __copy__(self) -> Self:
        """A copy learns by itself. It shares only what a subclass has added."""
        twin = type(self).__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin

    @exclusive
    def __getstate__(self) -> dict[str, Any]:
        state = attributes_of(self)
        del state["_call_buffer"], state["_loan"], state["_lock"], state["_program"]
        # The compiled methods take no lock, but they wait for the GIL, which `pack` keeps.
        return state | {"_state": pack(self._state)}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        if "_state" not in attributes or "_width" not in attributes:  # It would start afresh.
            raise DataError(
                "another release made this pickle; write it with sg.save under that one"
            )
        super().__setstate__(attributes)

    def _whole(self, name: str, low: int, high: int = 2**63 - 1) -> None:
        """Check that parameter `name` is a whole number in [low, high]."""
        value = getattr(self, name)
        if type(value) is int and low <= value <= high:
            return
        if not (isinstance(value, Integral) and low <= int(value) <= high):
            raise UsageError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
        setattr(self, name, int(value))

    def _real(self, name: str, low: float, high: float = math.inf) -> None:
        """Check that parameter `name` is a finite number in [low, high]."""
        value = getattr(self, name)
        if type(value) is float and low <= value <= high and math.isfinite(value):
            return
        if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
            bounds = f"from {low} to {high}" if high < math.inf else f"of {low} or more"
            raise UsageError(f"{name} must be a number {bounds}, not {value!r}")
        setattr(self, name, float(value))


def _noting_the_check(check: Callable[..., None]) -> Any:
    @functools.wraps(check)
    def __post_init__(self: Detector, *args: Any) -> None:
        check(self, *args)
        self._edited = False

    return __post_init__


def _kernels_fields(cls: Any) -> frozenset[str]:
    """The fields that a kernel or its buffers may read: not those that a subclass merely adds."""
    makers = (c for c in cls.__mro__ if vars(c).keys() & {"kernel", "new_state", "new_tables"})
    maker = next(makers)
    return frozenset((maker if issubclass(maker, Detector) else cls).__dataclass_fields__)


def _score_by_step(self: Detector, x: Any, **t: Any) -> float:
    return self.step(x, False, **t)[0]


def _learn_by_step(self: Detector, x: Any, **t: Any) -> None:
    self.step(x, **t)


def as_events(values: ArrayLike) -> Floats:
    """`values` as a read-only array of shape (n, d). What is masked becomes NaN."""
    try:
        array = np.asarray(as_array(values), np.float64, order="C")
    except (OverflowError, TypeError, ValueError) as error:
        raise DataError(f"values must be numbers: {error}") from None
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise DataError(f"values have shape {array.shape}; it must be (n,) or (n, d)")
    shape = array.shape if array.ndim == 2 else (len(array), 1)
    events = (array if array.flags.aligned else array.copy()).reshape(shape)
    events.flags.writeable = False  # As Arrow's are: one type, so one compiled loop.
    return events


def kernel_times(t: Any) -> Floats:
    """Times as a kernel gets them. A float that is no finite number stands for none."""
    if isinstance(t, np.ndarray) and t.dtype == np.float64 and t.ndim == 1:
        return np.where(np.isfinite(t), t, 0.0)
    return as_times(t)[0] / 1e6


def one_row(x: Any) -> Any:
    """One event as a batch. In a list, a masked array would lose its mask."""
    return x[None] if isinstance(x, np.ma.MaskedArray) else [x]


def _flat(buffer: Floats, source: str) -> Floats:
    if not (isinstance(buffer, np.ndarray) and buffer.ndim == 1 and buffer.dtype == np.float64):
        raise UsageError(f"{source} must give a float64 array of one dimension; see `pack`")
    return np.array(buffer)


def check_width(events: Floats, width: int) -> None:
    if width and events.shape[1] != width and len(events):
        raise DataError(f"an event has {events.shape[1]} features, but earlier events had {width}")


def nothing_found(events: int) -> Detection:
    return Detection(np.zeros(events), np.zeros(events, np.bool_))


def check_causes(causes: Causes | None, events: int) -> None:
    """Refuse an array that a kernel could not write to, and fill any other with -1."""
    if causes is None:
        return
    fits = isinstance(causes, np.ndarray) and causes.shape == (events, MAX_CAUSES)
    if not (fits and causes.dtype == np.int32 and causes.flags.carray):
        raise UsageError(f"causes must be a contiguous int32 array of shape ({events}, 3)")
    causes.fill(-1)


def blocks(events: Floats, values: int = _BLOCK) -> Iterator[slice]:
    """Slices of `events` that hold about that many values each."""
    size = max(values // events.shape[1], 1)
    return (slice(start, start + size) for start in range(0, len(events), size))


def scan(
    program: Program, state: Floats, events: Floats, causes: Causes | None, learn: int
) -> Detection:
    """Run checked `events` of one stream through `state`."""
    scores, alarms = found = nothing_found(len(events))
    for block in blocks(events):
        part = events[block]
        named = np.empty((len(part), MAX_CAUSES), np.int32) if causes is None else causes[block]
        drive(program.handle, state, part, scores[block], alarms[block], named, learn)
    return found
