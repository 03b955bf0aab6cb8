"""The example, with the real models, on a slice of a real log and on synthetic sessions."""

import gzip
from importlib.util import find_spec
from itertools import islice

import pytest
from sklearn.metrics import confusion_matrix

import streamgauge as sg
from examples import language_models
from tests.commands import command, record_of


@pytest.fixture(autouse=True)
def _models(need):
    found = find_spec("sentence_transformers") and find_spec("transformers")
    need(found, "needs the language models: pip install -r examples/requirements.txt")


@pytest.fixture
def zookeeper(shared, tmp_path):
    """The first 2,000 lines of the real log, which hold errors all along, and AnomalyGen's pool."""
    with gzip.open(shared / "data/logs/zookeeper/Zookeeper_sample.log.gz") as whole:
        (tmp_path / "slice.log").write_bytes(b"".join(islice(whole, 2000)))
    return tmp_path / "slice.log", shared / "data/anomalygen/zookeeper"


def test_the_encoder_knows_a_failure_in_other_words_and_tf_idf_does_not():
    train = ["upload finished successfully", "user logged in", "fatal error: disk failure"]
    test = ["transfer completed", "account signed on", "hard drive crashed"]
    real = sg.logs.Sessions.of([[text] for text in train + test], labels=[0, 0, 1] * 2)
    tf_idf, encoded = (
        sg.evaluate_log(real, "knn", encoding=encoding)["results"][0]["pooled"]["f1"]
        for encoding in ("semantic", language_models.minilm)
    )
    assert tf_idf < encoded == 1


def test_the_encoder_on_a_real_log(zookeeper, capsys):
    language_models.encode(*zookeeper, seeds=1)
    lines = (line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    f1 = {name: float(figure) for figure, name in lines}
    assert f1["knn, minilm, ratio 0"] > f1["always"]


def test_the_instructed_model_suspects_a_failure_more_than_a_success():
    good, bad = "the backup completed successfully", "fatal error: the backup failed"
    assert language_models.suspicion(bad) > language_models.suspicion(good)


def test_export_answer_and_score(zookeeper, tmp_path):
    log, pool = zookeeper
    augment = "augment", log, "--pool", pool
    splits, answers = tmp_path / "splits", tmp_path / "flan-t5"
    assert command(*augment, "--ratios", 0.01, "--seeds", 1, "--export", splits).status == 0
    language_models.answer(splits, answers)
    record = record_of(*augment, "--answers", answers)
    plain, augmented = record["results"][:2]
    assert (plain["ratio"], augmented["ratio"]) == (0, 0.01)

    # The same model on the log itself, with no files between: shuffling must have lost nothing.
    sessions, split = sg.logs.read_log(log).sessions, record["protocol"]
    texts = sessions.vocabulary.originals
    scores = language_models.scores(
        {"events": [texts[e] for e in row]} for row in sessions.tolist()
    )
    train, test = slice(split["train_sessions"]), slice(-split["test_sessions"], None)
    alarms = scores[test] >= sg.metrics.best_f1(sessions.labels[train], scores[train]).threshold
    counts = confusion_matrix(sessions.labels[test], alarms).ravel().tolist()
    assert [plain["pooled"][cell] for cell in ("tn", "fp", "fn", "tp")] == counts
    assert 0 < alarms.sum() < len(alarms), counts
