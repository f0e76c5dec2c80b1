import pydantic
import pytest

from genai_nb.exceptions import InvalidInput
from genai_nb.genai import scorers
from genai_nb.genai.scorers import JsonSchema, PIIDetection, RegexMatch, ResponseLength
from tests.scorers.traces import make_trace


def test_regex_match():
    assert RegexMatch(pattern=r"\d+")(outputs={"response": "订单42"}).value == "yes"
    assert RegexMatch(pattern=r"\d+", match_type="fullmatch")(outputs="订单42").value == "no"
    assert RegexMatch(pattern="^ANS")(trace=make_trace()).value == "no"
    assert RegexMatch(pattern="^ANS", case_insensitive=True)(trace=make_trace()).value == "yes"


def test_a_runaway_pattern_is_an_error_and_not_a_hang():
    with pytest.raises(TimeoutError):
        RegexMatch(pattern=r"^(a|aa)+$", timeout=0.05)(outputs="a" * 80 + "!")


@pytest.mark.parametrize(
    ("text", "verdict"), [("one", "no"), ("one two", "yes"), ("你好吗？", "yes"), ("今天天气好", "no")]
)
def test_length_in_words(text, verdict):
    assert ResponseLength(min_length=2, max_length=3, unit="words")(outputs=text).value == verdict


def test_length_in_characters():
    assert ResponseLength(max_length=2)(outputs="你好").value == "yes"
    assert ResponseLength(max_length=0)(outputs="你好").rationale == "The answer has 2 chars, over the maximum of 0."


@pytest.mark.parametrize(
    ("outputs", "kind"),
    [
        ("邮箱是li.wei@example.com。", "email"),
        ({"response": "Done.", "debug": {"user": "a@example.org"}}, "email"),
        ("Call (555) 123-4567.", "phone"),
        ({"notes": "call\n555-123-4567"}, "phone"),
        ("+44 20 7946 0958", "phone"),
        ("电话１３８００１３８０００谢谢", "phone"),
        ("SSN 123-45-6789", "ssn"),
        ("卡号4111 1111 1111 1111。", "credit_card"),
        ("378282246310005", "credit_card"),
        ("at 192.0.2.1.", "ip_address"),
        ("2001:db8::1", "ip_address"),
    ],
)
def test_personal_data_is_found(outputs, kind):
    feedback = PIIDetection()(outputs=outputs)
    assert (feedback.value, feedback.rationale) == ("no", f"Found: {kind}.")
    assert PIIDetection(pii_types=["ssn" if kind == "email" else "email"])(outputs=outputs).value == "yes"


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-15 12:30:45",
        "3.2345678901",
        "v1.2.3.4.5",
        "999.1.1.1",
        "4111111111111112",
        "x[1::2]",
        "@home",
        "1712345678",
        "icon@2x.png",
        "图标@3x.JPG",
        "+3.14159265",
        "+37.7749295, +122.4194155",
    ],
)
def test_look_alikes_are_not_personal_data(text):
    assert PIIDetection()(outputs=text).value == "yes"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("张三@qq.com", "email"),
        ("josé@163.com", "email"),
        ("icon@2x.png by ada@png.org", "email"),
        ("+1.4155552671", "phone"),
        ("+33.1.23.45.67.89", "phone"),
    ],
)
def test_personal_data_that_resembles_a_look_alike(text, kind):
    assert PIIDetection()(outputs=text).rationale == f"Found: {kind}."


class Address(pydantic.BaseModel):
    city: str


class Person(pydantic.BaseModel):
    home: Address


@pytest.mark.parametrize(
    ("outputs", "verdict", "rationale"),
    [
        ('{"home": {"city": "北京"}}', "yes", "fits"),
        (Person(home=Address(city="x")), "yes", "fits"),
        ({"home": {"city": 1}}, "no", "At $.home.city: 1 is not of type"),
        ('{"home": NaN}', "no", "not JSON"),
        ("[" * 100_000, "no", "not JSON"),
        (None, "no", "not JSON"),
    ],
    ids=range(6),
)
def test_json_schema(outputs, verdict, rationale):
    feedback = JsonSchema(schema=Person)(outputs=outputs)
    assert feedback.value == verdict
    assert rationale in feedback.rationale


def test_a_reference_outside_the_schema_is_never_read(tmp_path):
    (tmp_path / "other.json").write_text('{"type": "string"}')
    with pytest.raises(InvalidInput, match="never fetched"):
        JsonSchema(schema={"properties": {"a": {"$ref": (tmp_path / "other.json").as_uri()}}})
    with pytest.raises(Exception, match="Unresolvable"):
        JsonSchema(schema={"$dynamicRef": (tmp_path / "other.json").as_uri()})(outputs='"text"')


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("RegexMatch", {"pattern": "("}, "not a regular expression"),
        ("ResponseLength", {}, "min_length"),
        ("ResponseLength", {"min_length": 3, "max_length": 2}, "no answer could pass"),
        ("PIIDetection", {"pii_types": ["name"]}, "credit_card"),
        ("JsonSchema", {"schema": {"type": "text"}}, "not a JSON Schema"),
        ("Contains", {"text": ""}, "empty"),
        ("RetrievalRecall", {"k": 0}, "`k`"),
        ("ExactMatch", {"normalise": True}, "no setting 'normalise'"),
    ],
)
def test_bad_settings_are_refused(kind, settings, message):
    with pytest.raises(InvalidInput, match=message):
        getattr(scorers, kind)(**settings)
