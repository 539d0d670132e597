import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bolab.core.errors import InputError, UnclearScoreError
from bolab.core.problem import declared_problem
from bolab.core.records import Trial
from bolab.objectives.program.logs import readable
from bolab.objectives.program.scores import (
    NoScoreError,
    Output,
    PrintedCurve,
    compile_pattern,
    what_to_do,
)
from bolab.objectives.program.series import Series


def score(text, metric=None, pattern=None, stderr=""):
    output = Output(readable(text.encode()), stderr)
    if pattern:
        return output.matched(compile_pattern(pattern)).number
    return (output.named(metric) if metric else output.plain()).number


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("epoch 1\nloss 1e-3\ndone\n", 0.001),
        ("epoch 1 loss=0.5\nepoch 2 loss=-2.5E+2", -250),
        ("accuracy: 0.93.", 0.93),
        ("score .5", 0.5),
        ("Final test accuracy is 91.5%", 91.5),
        (" 10%|#\r 99%|####\r0.25\r\n", 0.25),
        ("lr=0.1 width=3\n\x1b[32m0.5\x1b[0m\nbye\n", 0.5),
        ("np.float64(0.125)\n", 0.125),
        ("tensor(0.3750, device='cuda:0', grad_fn=<MeanBackward0>)\n", 0.375),
        ("tf.Tensor(0.375, shape=(), dtype=float32)", 0.375),
        ("[1] 0.93", 0.93),
        ("\ufeff0.93\r\n", 0.93),
        ("[2027-01-02 08:18:45,088][main][INFO] - loss: 0.25", 0.25),
        ("2027-01-02 08:18:45,088 - INFO - 0.25", 0.25),
        ('{"val_loss": 0.3}', 0.3),
        ("RMSE: 31,020.25", 31020.25),
        ("RMSE: 31.020,25", 31020.25),
        ("RMSE: 31\u202f020,25", 31020.25),
        ("1,234,567", 1234567),
        ("0,93", 0.93),
        ("0,931", 0.931),
        ("1.25D-03", 0.00125),
        ("−0.5", -0.5),
        ("loss: 1e−3", 0.001),
        ("Epoch [1/2], Loss: 0.9\nEpoch [2/2], Loss: 0.4", 0.4),
    ],
)
def test_a_plain_score_needs_no_key(text, expected):
    assert score(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "loss 0.25\nDone in 12.3 s",
        "0.25\nDone in 12.3 s",
        "0.25\nelapsed: 12.3",
        "loss 0.25\n[2027-01-02 08:18:45,088][main][INFO] - finished",
        "[2027-01-02 08:18:45,088][main][INFO] - finished",
        "loss=0.3 acc=0.9",
        "F1 score: 0.3\nR2 score: 0.9",
        "train loss: 0.3\nval loss: 0.9",
        "0.3 0.9",
        "Processed 500 rows",
        "Loaded 500 rows on cuda:0\nloss 0.3",
        "epoch 3",
        "time: 3.5",
        "1,234",
        "epoch,acc\n2,93",
        "loss: 31 020.25",
        "loss: 31\ufffd020",
        "correct: 45/50",
        "params: 1.2M",
        "loss: 1.5 x 10^-3",
        "wall: 1m30s",
        "0.25\nsaved to run-3",
    ],
)
def test_without_a_key_nothing_is_guessed(text):
    with pytest.raises(UnclearScoreError):
        score(text)


@pytest.mark.parametrize("last", ["loss: NA", "loss nan", "loss=None", "loss: diverged", "loss:"])
@pytest.mark.parametrize("keys", [{}, {"metric": "loss"}, {"pattern": r"loss\W+([\d.]+)"}])
def test_an_earlier_value_never_stands_in_for_a_missing_one(last, keys):
    assert math.isnan(score(f"loss 0.9\n{last}\n", **keys))


@pytest.mark.parametrize(
    "text",
    [
        "val_loss=0.31",
        "val_loss: 0.31",
        "val_loss = 0.31, loss = 9",
        "Val loss 0.31",
        "[4]\ttrain's loss: 0.2\tval's loss: 0.31 + 0.02",
        "{'loss': 9, 'val_loss': np.float32(0.31)}",
        "{'val_loss': tensor(0.3100), 'n': [1, 2]}",
        '{"val_loss": 0.5}\nfinal: {"val_loss": 0.31}',
        '{"val_loss": 0.5}\n' + json.dumps({"a": {"b": [1, 2]}, "val_loss": 0.31}, indent=2),
        json.dumps({"val_loss": 0.31, "best": {"val_loss": 0.2}}, indent=2),
        json.dumps({"val": {"loss": 0.31}, "train": {"loss": 0.2}}),
        json.dumps({"val_loss": 0.31, "note": "val_loss=0.9 before"}),
        json.dumps({"level": "INFO", "message": "val_loss=0.31"}),
        "val_loss=0.5\nFinal val_loss=0.31",
        "val_loss: 0.31\nbest val_loss: 0.2\nmin_val_loss=0.1\nval_loss_std=4",
        "Train: loss=0.2 Val: loss=0.31",
        "INFO:train:val_loss=0.31",
        "(Trainable pid=4242) val_loss=0.31",
        "2027-01-02 08:18:45.088 | INFO     | __main__:main:12 - val_loss: 0.31",
        "I0102 08:18:45.088 140 train.py:12] val_loss: 0.31",
        "| val_loss | 0.31 |",
        "val_loss: 0.31\nsaved '/x/epoch=2-val_loss=0.29.ckpt' and val_loss=0.28.pt",
        "val_loss: 0.31\nStopping: val_loss 5 epochs without gain",
        "val_loss=0.5\nOrderedDict([('val_loss', 0.31)])",
        "loss (val): 0.31\nloss (train): 0.1",
        "val_loss=0.31\n" + "step 1 of many\n" * 6000,
    ],
    ids=lambda text: text[:40],
)
def test_a_metric_in_every_form(text):
    assert score(text, "val_loss") == 0.31


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train loss: 0.2\nval loss: 0.3", "train_loss or val_loss"),
        ('{"a": {"loss": 1}, "b": {"loss": 2}}', "a_loss or b_loss"),
        ("loss=0.2 loss=0.3", "two values"),
        ("loss: 0.2\nloss: 1,234", "not plainly one number"),
        ("Test: [49/49]  Loss: 0.9375 (0.4850)  Acc@1:  93.750 ( 48.500)", "not plainly one"),
        ("loss: 93.75% (avg 48.50%)", "not plainly one number"),
        ("[a set] loss=1\n[b set] held loss=2\n" * 2, "two kinds of line"),
        ("val_loss=0.3 loss=mse", "printed no loss"),
    ],
)
def test_a_metric_that_may_be_two_numbers_is_refused(text, message):
    with pytest.raises(UnclearScoreError, match=message):
        score(text, "loss")


@pytest.mark.parametrize(
    ("text", "pattern", "expected"),
    [
        ("acc=0.91,loss=0.3", r"acc=(\S+)", 0.91),
        ("acc=0.91±0.02", r"acc=(\S+)", 0.91),
        ("acc=0.1\racc=0.7 t=9\ntook 3", r"^acc=(\S+)", 0.7),
        ("acc=tensor(0.7)", r"acc=(\S+)", 0.7),
        ("acc=0.7", r"acc=\S+", 0.7),
        ("loss 1e-05", r"loss ([\d.]+)", 1e-5),
        ("RMSE: 31,020.25", r"RMSE: ([\d.]+)", 31020.25),
        ("row 0.5,0.7", r"row ([\d.]+)", 0.5),
        ("Acc@1:  93.750 ( 48.500)", r"Acc@1:.*\((.*)\)", 48.5),
        ("correct 45/50", r"correct (\d+)", 45),
    ],
)
def test_a_pattern_gives_the_whole_number_that_begins_its_last_match(text, pattern, expected):
    assert score(text, pattern=pattern) == expected


@pytest.mark.parametrize("pattern", ["(", "(a)(b)"])
def test_bad_patterns_are_refused(pattern):
    with pytest.raises(InputError, match="pattern"):
        compile_pattern(pattern)


def reported(text, metric, start, end):
    """The steps and values that a first trial reports, once they have been checked."""
    fidelity = {"name": "epochs", "low": 1, "high": end, "reports": True}
    space = {"x": {"type": "float", "low": 0, "high": 1}}
    problem, sent = declared_problem(space, fidelity=fidelity, metric=metric), []
    trial = Trial(0, {}, end, (), "", start=start)
    series = Series(problem, trial, lambda progress: sent.append(progress) or True, None)
    series.points += PrintedCurve(problem, metric, None).read(0, text)
    series.replay(series.check(end)[0])
    return [*{progress.step: progress.outcome.value for progress in sent}.items()]


def keras(values):
    for epoch, value in enumerate(values, 1):
        bar = "\x1b[1m{}/40\x1b[0m \x1b[32m━━━━\x1b[0m {} - accuracy: 0.8125 - loss: 0.7000"
        yield f"Epoch {epoch}/{len(values)}\n\r" + bar.format(" 1", "2s 51ms/step") + "\b" * 50
        yield "\r" + bar.format(40, "1s 3ms/step") + f" - val_loss: {value:.4f} - lr: 0.0010\n"
        yield f"\nEpoch {epoch}: val_loss did not improve from 0.11100\n"
    yield "Restoring model weights from the end of the best epoch: 2.\n"


def lightning(values):
    yield "0 | net | Linear | 1.2 K  | train\n0.005     Total estimated model params size (MB)\n"
    shown = ""
    for epoch, value in enumerate(values):
        bar = "\rEpoch {}: {:3}%|██  | {}/8 [00:01<00:00, 9.50it/s, v_num=0{}]"
        yield bar.format(epoch, 50, 4, shown) + bar.format(epoch, 100, 8, shown)
        yield "\n\rValidation DataLoader 0: 100%|████| 2/2 [00:00<00:00, 80.1it/s]\x1b[A\n"
        shown = f", val_loss={value:.3f}"
        yield bar.format(epoch, 100, 8, shown)
    yield "\n┃    Test metric    ┃   DataLoader 0    ┃\n│     test_acc      │    0.9100000262   │\n"


def hugging_face(values):
    for epoch, value in enumerate(values, 1):
        yield f"{ {'loss': 0.7, 'grad_norm': 1.2, 'learning_rate': 5e-5, 'epoch': epoch - 0.5} }\n"
        yield f"{ {'eval_loss': value, 'eval_runtime': 1.25, 'epoch': float(epoch)} }\n"
    yield "{'train_runtime': '12.3', 'train_loss': '0.65', 'epoch': '3'}\n"
    yield "***** eval metrics *****\n"
    yield f"  eval_loss    =     {values[-1]}\n  eval_runtime = 0:00:01.25\n"


def xgboost(values):
    for step, value in enumerate(values):
        yield f"[{step}]\tvalidation_0-rmse:0.70000\tvalidation_1-rmse:{value:.5f}\n"
    yield '[08:18:45] WARNING: /src/learner.cc:740: Parameters: { "silent" } are not used.\n'


def lightgbm(values):
    for step, value in enumerate(values, 1):
        yield "[LightGBM] [Warning] No further splits with positive gain, best gain: -inf\n"
        yield f"[{step}]\ttrain's binary_logloss: 0.7\tval's binary_logloss: {value}\n"


def logger_beside_tqdm(values):
    for done, value in enumerate(values):
        yield f"\rEpoch: {33 * done:3}%|███▎  | {done}/3 [00:01<00:02,  1.01s/it]"
        yield f"08:18:45 INFO train: Epoch [{done + 1}/3] Val Loss: {value} | Acc: 91.5%\n"
    yield "\rEpoch: 100%|██████| 3/3 [00:03<00:00,  1.01s/it]\n"


def logger(values):
    for epoch, value in enumerate(values, 1):
        yield f"2027-01-02 08:18:45,088 - train - INFO - epoch {epoch} val_loss={value} acc=0.9\n"
    yield "[2027-01-02 08:18:46,912][__main__][INFO] - finished in 12.3 s\n"


@pytest.mark.parametrize(
    ("library", "metric", "others"),
    [
        (keras, "val_loss", {"loss": 0.7, "accuracy": 0.8125, "lr": 0.001}),
        (lightning, "val_loss", {"test_acc": 0.9100000262}),
        (hugging_face, "eval_loss", {"train_loss": 0.65, "learning_rate": 5e-5}),
        (xgboost, "validation_1-rmse", {"validation_0-rmse": 0.7}),
        (lightgbm, "val's_binary_logloss", {"train's_binary_logloss": 0.7}),
        (logger_beside_tqdm, "Val_Loss", {"Acc": 91.5}),
        (logger, "val_loss", {"acc": 0.9, "epoch": 3}),
    ],
)
def test_what_libraries_print(library, metric, others):
    text = readable("".join(library([0.5, 0.25, 0.375])).encode())
    assert score(text, metric) == score("", metric, stderr=text) == 0.375
    assert Output(text).numbers().items() >= (others | {metric: 0.375}).items()
    with pytest.raises(UnclearScoreError):
        score(text)
    assert reported(text, metric, 0, 3) == [(1, 0.5), (2, 0.25), (3, 0.375)]


@pytest.mark.parametrize(
    ("text", "start", "steps"),
    [
        ("epochs=50 lr=0.1\nloss=3\nloss=2\n", 0, [1, 2]),
        ("loss=3\r\nloss=2\r\n", 4, [5, 6]),
        ("epoch 0 loss=3\nepoch 1 loss=2\n", 0, [1, 2]),
        ("epoch 3 loss=3\nepoch 4 loss=2\n", 3, [4, 5]),
        ("epoch 5 loss=3\ntrain loss: 9\nepoch 10 loss=2\nfinal loss=2\n", 0, [5, 10]),
        ("{'epoch': 0.0}\n{'epoch': 0.01}\nepoch 1.0 loss=3\nepoch 2.0 loss=2\n", 0, [1, 2]),
        ("epoch 0 loss=9\nepoch 1 loss=3\nepoch 2 loss=2\n", 0, [1, 2]),
    ],
)
def test_the_steps_of_a_curve(text, start, steps):
    assert reported(text, "loss", start, steps[-1]) == [*zip(steps, [3, 2], strict=True)]


@pytest.mark.parametrize(("metric", "name"), [(None, "NAME"), ("mAP50", "NAME"), ("los", "loss")])
def test_a_name_is_proposed_only_for_a_misspelling(metric, name):
    error = NoScoreError("unclear", metric)
    error.numbers = Output("val: ping: 0.0 ms\nloss=0.2 val_loss=0.3").numbers()
    problem = declared_problem({"x": {"type": "float", "low": 0, "high": 1}})
    assert f"`metric: {name}`" in what_to_do(error, problem)


NAMES = ["loss", "val_loss", "acc", "top1", "top5", "val/f1", "recall@10", "eval-auc"]
FORMS = [
    json.dumps,
    repr,
    lambda metrics: json.dumps(metrics, indent=2),
    *(
        lambda metrics, sign=sign, gap=gap: gap.join(f"{k}{sign}{v}" for k, v in metrics.items())
        for sign in ("=", ": ", " = ", ":")
        for gap in (" ", ", ", ",", " - ", " | ", "\t", "; ", "\n")
    ),
]
PREFIXES = [
    *("", "final: ", "INFO:root:", "Epoch 3/10 - ", "[rank 0] ", "step 1200: ", "INFO "),
    *(
        "[2027-01-02 08:18:45,088][main][INFO] - ",
        "2027-01-02T08:18:45Z ",
        "Jan  2 08:18:45 a[7]: ",
    ),
]
NOISE = [
    *("Done in 12.3 s", "saved to out/loss-0.123.pt", " 50%|██| 5/10 [00:01<00:01, 4.5it/s]"),
    *("{broken", "}", "loss improved from 0.9 to 0.8", "best acc: 0.123", "it's 5 o'clock", "42"),
    *("/lib/x.py:12: UserWarning: acc is deprecated in 2.0", "train_loss=7 loss_scale=1024"),
]


@settings(max_examples=200)
@given(
    st.dictionaries(
        st.sampled_from(NAMES), st.floats(allow_nan=False, allow_infinity=False), min_size=1
    ),
    st.lists(st.tuples(st.sampled_from(FORMS), st.sampled_from(PREFIXES)), min_size=2, max_size=2),
    st.lists(st.sampled_from(NOISE), max_size=6),
)
def test_known_metrics_among_noise(metrics, styles, noise):
    earlier, last = (
        prefix + form(values)
        for (form, prefix), values in zip(
            styles, [dict.fromkeys(metrics, 7.5), metrics], strict=True
        )
    )
    output = Output("\n".join([*noise[::3], earlier, *noise[1::3], last, *noise[2::3]]))
    assert {name: output.named(name).number for name in metrics} == metrics
    assert output.numbers().items() >= metrics.items()


BAR = "100%|██████████| 9/9 [00:01<00:00, 8.1it/s, loss={}]"
KEYS = [{"metric": "loss"}, {"pattern": r"loss=([\w.-]+)"}]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("stderr", ["INFO loss=0.9\nINFO loss=0.31", "loss=2", BAR.format(0.31)])
def test_streams_that_end_on_different_values_are_asked_about(key, stderr):
    with pytest.raises(UnclearScoreError, match=r"another on standard error: 'loss=2.3'"):
        score("loss=2.3", stderr=stderr, **key)


def test_without_a_key_both_streams_count_too():
    with pytest.raises(UnclearScoreError, match="standard error"):
        score("loss=2.3", stderr="loss=0.31")


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize(
    ("stdout", "stderr", "expected"),
    [
        ("loss=0.31268", BAR.format(0.313), 0.31268),
        ("loss=0.99961", BAR.format(1), 0.99961),
        ("loss=0.00001234", BAR.format("1.23e-5"), 0.00001234),
        ("loss=0.31", "INFO loss=0.31268", 0.31),
        ("loss=0.5\nloss=0.3", BAR.format(0.27), 0.3),
        ("loss=0.5", "loss=0.4\nloss=nan", math.nan),
        ("loss=0.5\nloss=nan", "loss=0.5", math.nan),
    ],
)
def test_a_copy_on_standard_error_is_no_rival(key, stdout, stderr, expected):
    assert score(stdout, stderr=stderr, **key) == pytest.approx(expected, nan_ok=True, rel=1e-9)
