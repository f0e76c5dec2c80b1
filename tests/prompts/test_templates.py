import random
from types import SimpleNamespace

import pytest

import genai_nb as gn
from genai_nb.entities import PromptVersion
from genai_nb.exceptions import InvalidInput

NAMES = ["q", "context", "_x1", "问题", "質問", "प्रश्न", "คำถาม", "вопрос", "سؤال", "self", "name"]
NOISE = [
    '{"a": {"b": 1}}',
    "{x}",
    "}}",
    "{{}}",
    "{{ 1 }}",
    "{{a b}}",
    r"\1\g<0>",
    "%s",
    "$q",
    "退款",
    "\r\n",
    "{ ",
    "🙂",
]


def prompt(template):
    return PromptVersion("p", 1, template)


def random_case(dice):
    """A template, values for it, and the text that must result, built piece by piece."""
    hostile = [*NOISE, "{% if 1 %}x{% endif %}", *(f"{{{{{name}}}}}" for name in NAMES)]
    values = {name: "".join(dice.choices(hostile, k=dice.randrange(4))) for name in NAMES}
    template, expected, used = "start ", "start ", set()
    for _ in range(dice.randrange(12)):
        if dice.random() < 0.5:
            used.add(name := dice.choice(NAMES))
            template += "{{" + " " * dice.randrange(3) + name + " " * dice.randrange(3) + "}}"
            expected += values[name]
        else:
            template += (noise := dice.choice(NOISE))
            expected += noise
    return template, values, used, expected


@pytest.mark.parametrize("seed", range(4))
def test_values_go_in_literally_at_once_in_steps_and_through_single_braces(seed):
    dice = random.Random(seed)
    for _ in range(300):
        template, values, used, expected = random_case(dice)
        whole = prompt(template)
        assert whole.variables == used
        assert whole.format(**values) == expected
        assert whole.to_single_brace_format().format_map(values) == expected
        assert prompt([{"role": "user", "content": template}]).format(**values)[0]["content"] == expected
        left = dice.sample(sorted(used), len(used))
        while len(left) > 1:
            name = left.pop()
            whole = whole.format(allow_partial=True, **{name: values[name]})
            assert whole.variables == set(left)
        assert whole.format(**{name: values[name] for name in left}) == expected


def test_templates_are_stored_as_written():
    dice = random.Random(7)
    for _ in range(60):
        template = random_case(dice)[0] + ' password: "example-123" '
        assert gn.load_prompt(gn.register_prompt("p", template).uri).template == template


def test_only_the_variable_beside_a_json_example_is_replaced():
    asked = prompt('Reply like {"answer": {"text": "..."}} to {{question}} in {{{language}}}')
    assert asked.format(question="Q", language="en", extra=1) == 'Reply like {"answer": {"text": "..."}} to Q in {en}'


def test_a_keyword_that_python_normalises_finds_its_variable():
    assert prompt("{{คำถาม}} {{ 问题 }}").format(คำถาม="a", 问题=None) == "a None"


def test_missing_values_are_named():
    with pytest.raises(InvalidInput, match=r"prompts:/p/1: b, c\. .*allow_partial"):
        prompt("{{a}} {{c}} {{b}}").format(a=1)
    assert prompt("{{a}} {{ b }}").format(allow_partial=True, a=1).template == "1 {{ b }}"
    assert prompt("{{a}}").format(allow_partial=True, a=1) == "1"


def test_dots_and_subscripts_read_a_value_but_nothing_private():
    asked = prompt("{{user.name}} {{docs[1].title}}")
    assert asked.format(user={"name": "Li"}, docs=[0, SimpleNamespace(title="T")]) == "Li T"
    assert asked.format(**{"user.name": "a", "docs[1].title": "b"}) == "a b"
    with pytest.raises(InvalidInput, match="has no '__class__'"):
        prompt("{{user.__class__}}").format(user="x")


def test_a_chat_fills_its_contents_only_and_keeps_its_template():
    parts = [{"type": "text", "text": "{{q}}"}, {"type": "image_url", "image_url": {"url": "{{url}}"}}]
    chat = gn.register_prompt(
        "c", [{"role": "system", "content": "Hi", "name": "{{q}}"}, {"role": "user", "content": parts}]
    )
    messages = chat.format(q='say "hi"\n', url="u")
    assert not chat.is_text_prompt
    assert messages[0] == {"role": "system", "content": "Hi", "name": "{{q}}"}
    assert messages[1]["content"] == [
        {"type": "text", "text": 'say "hi"\n'},
        {"type": "image_url", "image_url": {"url": "u"}},
    ]
    messages[0]["content"] = "changed"
    assert chat.template[0]["content"] == "Hi"


def test_jinja_has_loops_and_optional_values_and_inserts_values_literally():
    asked = gn.register_prompt(
        "j", "{% for d in 文档 %}[{{ d }}]{% endfor %}{% if hint %}{{ hint }}{% endif %}{{ q }}\n"
    )
    assert asked.variables == {"文档", "hint", "q"}
    assert asked.format(文档=["<b>", "{{ q }}"], q="{{ 7*7 }}") == "[<b>][{{ q }}]{{ 7*7 }}\n"
    assert asked.format(allow_partial=True, 文档=[1]).format(q="?") == "[1]?\n"
    with pytest.raises(InvalidInput, match="'q' is undefined"):
        asked.format(文档=[])


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("x.__class__", "unsafe"),
        ("x.append(1)", "unsafe"),
        ("9 ** (9 ** 9)", "too large"),
        ("'a' * 10 ** 10", "too large"),
        ("range(10 ** 9)", "too big"),
    ],
)
def test_jinja_stays_in_its_sandbox(expression, cause):
    items = []
    with pytest.raises(InvalidInput, match=cause):
        gn.register_prompt("j", "{% if true %}{{ " + expression + " }}{% endif %}").format(x=items)
    assert items == []


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (" ", "some text"),
        (None, "some text"),
        ({"role": "user", "content": "x"}, "list of messages"),
        ([{"role": "user", "content": "x"}, {"content": "y"}], "Message 2"),
        ("a\n{% if x %}", "line 2"),
        ("{% include 'other' %}", "cannot include"),
        pytest.param("x" * 1_000_001, "limit", id="long"),
    ],
)
def test_a_bad_template_is_refused_and_nothing_is_registered(template, cause):
    with pytest.raises(InvalidInput, match=cause):
        gn.register_prompt("p", template)
    assert gn.search_prompts() == []
