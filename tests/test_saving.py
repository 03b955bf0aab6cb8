import hashlib
import pickle
from datetime import timedelta

import numpy as np
import pytest

import streamgauge as sg
from streamgauge.detectors import BY_NAME, Gaussian

VALUES = np.sin(np.arange(2700).reshape(-1, 3) / 7) + (np.arange(900) % 97 == 0)[:, None] * 4


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.sg"


def forge(path, change):
    """Alter the JSON and mend the checksum, as a faulty writer might."""
    first, _, text, arrays = path.read_bytes().split(b"\n", 3)
    body = change(text.decode()).encode() + b"\n" + arrays
    assert not body.startswith(text + b"\n")
    path.write_bytes(b"\n".join([first, hashlib.sha256(body).hexdigest().encode(), body]))


@pytest.mark.parametrize("stop", [0, 1, 333])
@pytest.mark.parametrize("name", BY_NAME)
def test_a_detector_resumes_as_if_it_never_stopped(path, name, stop):
    detector = BY_NAME[name]()
    values = VALUES if detector.multivariate else VALUES[:, 0]
    for value in values[:stop].tolist():
        detector.learn_one(value)
    sg.save(detector, path)
    resumed, whole = sg.load(path).run(values[stop:]), BY_NAME[name]().run(values)
    np.testing.assert_array_equal(resumed.scores, whole.scores[stop:])
    np.testing.assert_array_equal(resumed.alarms, whole.alarms[stop:])


@pytest.mark.parametrize("name", ["OeSNN", "Gaussian", "Novelty", "HalfSpaceTrees"])
def test_so_does_its_river_face(path, name):
    model = getattr(sg.river, name)(**{} if name == "HalfSpaceTrees" else {"feature": "b"})
    events = [dict(zip("cab", row, strict=True)) for row in VALUES.tolist()]
    for event in events[:600]:
        model.learn_one(event)
    sg.save(model, path)
    resumed, scores = sg.load(path), set()
    for event in events[600:]:
        assert resumed.score_one(event) == model.score_one(event)
        scores.add(model.score_one(event))
        resumed.learn_one(event)
        model.learn_one(event)
    assert len(scores) > 1


def test_a_weighted_scorer_still_reverts_to_nothing(path):
    scorer = sg.Scorer()
    for w in (0.1, 0.2):
        scorer.update(1, 1, w)
    sg.save(scorer, path)
    scorer = sg.load(path)
    for w in (0.1, 0.2):
        scorer.revert(1, 1, w)
    assert scorer.precision == 0


def test_an_event_may_span_a_save(path):
    scorer = sg.EventScorer()
    scorer.update_many([0, 1, 1], [0, 0, 0])
    sg.save(scorer, path)
    scorer = sg.load(path)
    scorer.update(1, 1)
    assert (scorer.events, scorer.delay) == (1, 2)


def test_plain_data_comes_back_as_it_was(path):
    data = {
        "array": [(1, "\ud800\n"), {2: None}, timedelta(days=1), 2**70, float("inf")],
        "dict": {},
    }
    sg.save(data, path)
    assert sg.load(path) == data


class Mine(sg.Scorer):
    pass


@pytest.mark.parametrize("obj", [object(), Mine(), np.array([None]), [len]])
def test_what_needs_pickle_is_refused_and_the_old_file_stays(path, obj):
    sg.save(1, path)
    with pytest.raises(sg.UsageError, match="cannot save"):
        sg.save(obj, path)
    assert (sg.load(path), list(path.parent.iterdir())) == (1, [path])


def test_any_changed_or_lost_byte_is_noticed(path):
    sg.save(Gaussian(window=2), path)
    good = path.read_bytes()
    flipped = (good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in range(len(good)))
    for bad in (*flipped, *(good[:i] for i in range(len(good))), good + b"\0"):
        path.write_bytes(bad)
        with pytest.raises(sg.DataError, match=r"state\.sg"):
            sg.load(path)
        assert path.read_bytes() == bad


def test_a_newer_format_says_so(path):
    path.write_bytes(b"streamgauge 2\nanything")
    with pytest.raises(sg.DataError, match=r"format 2.*upgrade"):
        sg.load(path)


def test_a_pickle_is_not_run(path):
    class Touch:
        def __reduce__(self):
            return (path.parent / "ran").touch, ()

    path.write_bytes(pickle.dumps(Touch()))
    with pytest.raises(sg.DataError, match="not a file saved by streamgauge"):
        sg.load(path)
    assert not (path.parent / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"window":5', '"window":500'),
        ('"<f8"', '"<i8"'),
        ('"<f8"', '"|O"'),
        ("[38]", "[36]"),
        ("[38]", "[37,1]"),
        ("[38]", "[6000000000,6]"),
        ('"width":1', '"width":2'),
        ('"version":2', '"version":99'),
        ('"state"', '"other"'),
        ('"gaussian"', '"os:system"'),
        ('"gaussian"', '"future"'),
        ('"Detector@2"', '"os.system"'),
    ],
)
def test_arrays_that_do_not_fit_never_reach_a_kernel(path, old, new):
    detector = Gaussian(window=5)
    detector.step(1.0)
    sg.save(detector, path)
    forge(path, lambda text: text.replace(old, new))
    with pytest.raises(sg.DataError, match="cannot be loaded"):
        sg.load(path)


@pytest.mark.parametrize("way", [{}, {"window": 5}, {"window": timedelta(1)}], ids=str)
def test_counts_of_a_key_that_is_not_there_are_refused(path, way):
    scorer = sg.KeyedScorer(**way)
    scorer.update_many(["a", "b"], [1, 1], [1, 1], t=[0, 0])
    sg.save(scorer, path)
    forge(path, lambda text: text.replace('["a","b"]', '["a"]'))
    with pytest.raises(sg.DataError, match="cannot be loaded"):
        sg.load(path)
