"""The quick ways to mask, measure and read a value give what the plain ways give."""

import json
import os
import random

import pytest

from genai_nb.values import masking
from genai_nb.values.json import dumps, loads, snapshot
from genai_nb.values.json_size import ITEM_BYTES, SizeEstimator
from genai_nb.values.masking import formats, known, names, prefilter
from genai_nb.values.masking.prefilter import may_hold_credential
from tests.values.test_json import random_json

ROUNDS = 600_000 if os.environ.get("GENAI_NB_FULL") else 15_000
SECRET = "Zq81mWx0Lp27Rt55"
NAMES = [
    *names.CHINESE_ENDINGS,
    *(ending.replace(" ", gap) for endings in names.ENDINGS.values() for ending in endings for gap in ("", "_", "-")),
    *["api key", "token", "auth", "authorization", "proxy-authorization", "cookie", "set-cookie", ";pwd"] * 4,
    *["?key", "&sig", "?x-amz-signature", "key", "sig", "max_tokens", "author", "\u017fecret", "api_\u212aey"] * 2,
]
GAPS = ["", "", "", " ", "\n", "\t", "\x0b", "\x1c", "\xa0", "\u3000", " \n", "\\", "中"]
QUOTES = ["", "", '"', "'", '\\"', "`", "**"]
SIGNS = [
    *"::==>：是, ",
    ":=",
    "=>",
    " is ",
    " is: ",
    ": str =",
    "]=",
    ", value:",
    ',"value":',
    "\n  value: ",
    " value=",
    "\nvalue :=",
    '\fValue\\"=',
]
VALUES = [
    *[SECRET, SECRET, "abcdefgh", "ab", "abc1 def", "中文的口令很长", "a=b", "Basic abc", "token abc", "letters_only"],
    *[f"abc,{SECRET}", f"abc;{SECRET}", "sid=a8f3k2"],
    *["Bearer letters_only", "bearer a1=b2=c3d", "x://u:口令@h", "x://:p@h", 'x://"\n:"@h', "/home/ada", "two words"],
    *["-----BEGIN PRIVATE KEY-----\nabc", "-----begin ec private key----- abc", "eyJabcdefgh.eyJabcdefgh.a"],
    *(start + rest for start in formats.PREFIXES for rest in ("A" * 16, "a" * 35, "f" * 32, SECRET * 3)),
]


def a_name(dice):
    name = dice.choice(["", "", "x-", "--", "my_", "登录"]) + dice.choice(NAMES) + dice.choice(["", "", "", "s", "\n"])
    return dice.choice([str, str, str.upper, str.title])(name)


def a_text(dice):
    before, after = dice.choices(["", "", " ", "\n", "见", "a", ", and", "'", "</a>", "+", "\\n"], k=2)
    if dice.random() < 0.3:
        return before + dice.choice(VALUES) + after
    quote, (left, right) = dice.choice(QUOTES), dice.choices(GAPS, k=2)
    label = f"{a_name(dice)}{dice.choice(QUOTES)}{left}{dice.choice(SIGNS)}{right}"
    return f"{before}{label}{quote}{dice.choice(VALUES)}{quote}{after}"


def a_value(dice):
    name, text = a_name(dice), a_text(dice)
    held = dice.choice([dice.choice(VALUES), 80417, [SECRET], {"a": SECRET}])
    return dice.choice([text, text, text, {text: 1}, {name: held}, [name, held], {"value": held, "name": name}])


@pytest.mark.parametrize("seen", [(), (SECRET,)])
def test_the_quick_look_never_hides_what_the_full_walk_would_mask(monkeypatch, seen):
    dice, masked, skipped = random.Random(len(seen)), 0, 0
    monkeypatch.setattr(known, "_remembered", dict.fromkeys(seen))
    monkeypatch.setattr(masking, "remember", lambda secret: None)
    values = [a_value(dice) for _ in range(ROUNDS)]
    quick = list(map(snapshot, values))
    monkeypatch.setattr(prefilter, "may_hold_credential", lambda text, secrets=None: True)
    for value, text in zip(values, quick, strict=True):
        full = masking.current.value(value)
        assert text == dumps(full), value
        masked += full != value
        skipped += not may_hold_credential(dumps(value))
    assert masked > ROUNDS / 5
    assert skipped > ROUNDS / 50


@pytest.mark.parametrize(
    "value",
    [
        "The author's key point: a token's cost is at https://example.org/docs/pricing-2027?page=2 or ada@example.org",
        'One secret: start early. The word "token" means a bearer of meaning, and cookies are task-specific-things.',
        {"key": 1, "author": "Lu Xun", "max_tokens": 5, "usage": {"prompt_tokens": 3}, "token_count": 2},
        [{"role": "user", "content": "我忘记密码了，怎么办？"}],
    ],
)
def test_ordinary_values_are_not_decoded(value):
    assert not may_hold_credential(dumps(value))


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        (f"password: abc,{SECRET}", SECRET),
        (f"--password: abc,{SECRET}", SECRET),
        ("my cookie is sid=a8f3k2", "a8f3k2"),
        ("passwd\nvalue :=hunter2x", "hunter2x"),
        ({"接口key": SECRET * 2}, SECRET),
    ],
)
def test_a_credential_is_masked_with_no_other_one_beside_it(monkeypatch, value, secret):
    monkeypatch.setattr(known, "_remembered", {})
    assert secret not in snapshot(value)


def test_an_environment_that_a_test_has_replaced_by_a_dict_is_read(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(os, "environ", {"SHOP_API_KEY": SECRET})
        assert SECRET not in snapshot(f"It repeats {SECRET}.")


def test_reading_gives_what_the_standard_decoder_gives():
    dice = random.Random(3)
    odd = ['"\\ud800"', "[" * 300 + "]" * 300, " [1] ", ' "中" ', "NaN", "-0.0", "1E400", '{"a":1,"a":2}', "9" * 4000]
    values = [random_json(dice) for _ in range(3000)]
    for text in odd + [json.dumps(value, ensure_ascii=dice.random() < 0.5) for value in values]:
        assert repr(loads(text)) == repr(json.loads(text))
    for text in ("", "[1,]", '"中" x', "01", '"\n"'):
        with pytest.raises(json.JSONDecodeError):
            loads(text)


def test_a_value_weighs_the_same_with_its_parts_shared_or_copied():
    def by_hand(value):
        if isinstance(value, dict):
            return sum(len(key) + ITEM_BYTES + by_hand(item) for key, item in value.items())
        if isinstance(value, list):
            return sum(ITEM_BYTES + by_hand(item) for item in value)
        return len(value) if isinstance(value, str) else 0

    dice = random.Random(4)
    for _ in range(300):
        parts = [random_json(dice) for _ in range(3)]
        for _ in range(5):
            parts.append(dice.choices(parts, k=3))
        assert SizeEstimator(10**9, repr).estimate(parts) == by_hand(parts)
