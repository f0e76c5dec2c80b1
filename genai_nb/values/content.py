"""Finds the question in an app's inputs and the answer in its outputs.

An app may take and return plain text, a dict with the text in a field such as "question", chat messages, a model's
reply or an agent's result. There are three readings, from the most lossy to the least:

- `request_preview` and `response_preview` give one short line, for a table.
- `main_answer` gives the main value, and drops any other fields. `request_text` and `response_text` give it as text.
- `unwrapped` and `last_said` drop only what carries no meaning, so that a judge sees all that the app said.
"""

from __future__ import annotations

from itertools import islice
from typing import Any

from genai_nb.values.blocks import content_text, read_blocks
from genai_nb.values.dialects import as_message, as_messages
from genai_nb.values.images import find_images, is_image_data, may_hold_image_data, replace_images
from genai_nb.values.json import dumps, loads, text_or_json
from genai_nb.values.messages import find_conversation, last_answered, last_asked, message_text, read_message
from genai_nb.values.replies import model_reply, read_reply
from genai_nb.values.text import PREVIEW_LENGTH, as_data, shorten

# The fields that may hold the main text, in order of preference.
_QUESTION_FIELDS = ("messages", "question", "query", "input", "prompt", "request", "text", "message", "contents")
_OTHER_ANSWER_FIELDS = ("response", "answer", "output", "content", "text", "message", "result")
_ANSWER_FIELDS = ("choices", "messages", *_OTHER_ANSWER_FIELDS)
# These keys only wrap the text. Any other key, such as "sentiment", is part of what the app said.
_WRAPPERS = {"question", "query", "input", "prompt", "request", "response", "answer", "output", "content", "text"}
_MAX_PREVIEW_FIELDS = 40
_IMAGE = "[image]"


def request_text(inputs: Any) -> str:
    """What the user asked: the last user turn of a chat, the main field of a dict, or else the whole value."""
    return _text(_main_question(inputs))


def response_text(outputs: Any) -> str:
    """What the app answered: the last assistant turn of a chat, the main field of a dict, or else the whole value."""
    return _text(main_answer(outputs))


def request_preview(json_text: str | None) -> str | None:
    """The start of the question in an app's stored inputs."""
    return None if json_text is None else question_preview(loads(json_text))


def response_preview(json_text: str | None) -> str | None:
    """The start of the answer in an app's stored outputs or, if it only calls tools, of those calls."""
    return None if json_text is None else answer_preview(loads(json_text))


def question_preview(inputs: Any) -> str:
    """`request_preview`, for inputs that are decoded already."""
    return _preview(_main_question(inputs))


def answer_preview(outputs: Any) -> str:
    """`response_preview`, for outputs that are decoded already."""
    answer = main_answer(outputs)
    return _preview(_calls_on_one_line(outputs) if answer == "" else answer)


def main_answer(value: Any) -> Any:
    """The answer in JSON data. It is a dict or a list if no one part of that is the answer."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        if len(value) == 1 and isinstance(only := next(iter(value.values())), str):
            return only  # This is the commonest shape, and every stored trace has its preview read here.
        if reply := read_reply(value):
            said = as_message(reply.said)
            return message_text(said) if said else main_answer(reply.said)
        if (message := as_message(value)) and (text := message_text(message)):
            return text
        name = _main_field(value, _ANSWER_FIELDS)
        if name == "messages" and not last_answered(as_messages(value[name], pairs=True) or []):
            name = _main_field(value, _OTHER_ANSWER_FIELDS) or name  # A graph may keep its answer beside the chat.
        if name == "choices" and isinstance(value[name], list) and value[name]:
            return main_answer(value[name][0])
        return value if name is None else main_answer(_held(value, name))
    if last := last_answered(as_messages(value) or []):
        results = read_message(last).results
        return content_text(results.popitem()[1]) if results else message_text(last)
    return content_text(value) if _is_content(value) else value


def unwrapped(value: Any) -> Any:
    """An app's inputs or outputs without wrapping that says nothing, such as `{"response": ...}` or a reply's id."""
    value = as_data(value)
    while isinstance(value, dict):
        if len(value) == 1 and value.keys() <= _WRAPPERS:
            (value,) = value.values()
        elif (reply := read_reply(value)) and reply.said != value:
            value = reply.said
        else:
            break
    return value


def last_said(outputs: Any) -> Any:
    """The unwrapped outputs. Of a chat history, only the last message, or the user's words would count as the app's."""
    outputs = unwrapped(outputs)
    if _is_content(outputs):
        return model_reply({"role": "assistant", "content": outputs})
    history = _held(outputs, "messages") if isinstance(outputs, dict) and "messages" in outputs else outputs
    last = last_answered(as_messages(history) or [])
    if last is None:
        return outputs
    return model_reply(last) if last["role"] == "assistant" else main_answer([last])


def last_question(inputs: Any) -> Any:
    """What the user said in one turn: the text of `request_text`, with any images that came with it."""
    history = _held(inputs, name) if isinstance(inputs, dict) and (name := _history_field(inputs)) else inputs
    turn = last_asked(as_messages(history) or []) or inputs
    found = find_images(turn)
    text = request_text(inputs)
    return [text, *({"type": "image_url", "image_url": url} for url in found)] if found else text


def _main_question(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        if len(value) == 1 and isinstance(only := next(iter(value.values())), str):
            return only
        if (message := as_message(value)) and (text := message_text(message)):
            return text
        name = _main_field(value, _QUESTION_FIELDS)
        return value if name is None else _main_question(_held(value, name))
    if last := last_asked(as_messages(value) or []):
        return message_text(last)
    return content_text(value) if _is_content(value) else value


def _main_field(fields: dict[str, Any], names: tuple[str, ...]) -> str | None:
    if len(fields) == 1:
        return next(iter(fields))
    for name in names:
        if fields.get(name) is not None:
            return name
    return None


def _history_field(inputs: dict[str, Any]) -> str | None:
    name = _main_field(inputs, _QUESTION_FIELDS)
    return name if name and as_messages(_held(inputs, name)) else None


def _held(fields: dict[str, Any], name: str) -> Any:
    """The value of a field. Only under the name "messages" can a list of pairs be taken for a chat."""
    value = fields[name]
    return (as_messages(value, pairs=True) or value) if name == "messages" else value


def _is_content(value: Any) -> bool:
    """Whether `value` is the content of a message, as an app returns with `reply.content`."""
    if not isinstance(value, list) or not value or not all(isinstance(item, dict) and "type" in item for item in value):
        return False
    kinds = {block.kind for block in read_blocks(value)}
    has_text_block = any(item["type"] in ("text", "input_text", "output_text") for item in value)
    return "other" not in kinds and (has_text_block or "text" not in kinds) and not any(map(_has_own_fields, value))


def _has_own_fields(block: dict[str, Any]) -> bool:
    """A parser of pages may give `{"type": "text", "text": ..., "page": 3}`, which is data and not a message."""
    known = ("type", "text", "citations", "annotations", "id", "index", "extras", "cache_control", "phase")
    return block["type"] == "text" and any(item is not None for name, item in block.items() if name not in known)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else dumps(_without_images(value))


def _preview(value: Any) -> str:
    if isinstance(value, str):
        return shorten(_IMAGE if len(value) > PREVIEW_LENGTH and is_image_data(value) else value)
    return "" if value is None else shorten(_one_line(value))


def _calls_on_one_line(outputs: Any) -> str:
    conversation = find_conversation(last_said(outputs))
    calls = conversation.messages[-1].calls if conversation else []
    return ", ".join(f"{call.name}({_one_line(call.arguments or '')})" for call in calls)


def _without_images(value: Any) -> Any:
    return replace_images(value, lambda _: _IMAGE)


def _one_line(value: Any) -> str:
    """A dict's fields on one line, without JSON's punctuation. Any other value is written as JSON."""
    if not isinstance(value, dict) or not value:
        return _start_of(value)
    fields = islice(value.items(), _MAX_PREVIEW_FIELDS)
    return " · ".join(f"{key}: {_start_of(item)}" for key, item in fields)


def _start_of(value: Any) -> str:
    text = text_or_json(value)
    if len(text) > PREVIEW_LENGTH and may_hold_image_data(text[: 2 * PREVIEW_LENGTH]):
        text = text_or_json(_without_images(value))
    return text[: PREVIEW_LENGTH + 1]
