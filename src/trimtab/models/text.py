"""Text to tokens and back: chat templates, and where a prompt ends."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

import jinja2

from trimtab.data import Pair, Pairs, Prompt, as_chat, as_plain, join
from trimtab.errors import InputError, choose
from trimtab.models.model import Model

Tokens = tuple[int, ...]

FORMATS = dict.fromkeys(["chat", "plain"])
MAX_TOKENS = 32_768
TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
TEMPLATE = {"date": "2025-01-01", "enable_thinking": False}  # pinned, so a rendering never drifts


class Side(NamedTuple):
    prompt: Tokens
    completion: Tokens


Encoded = tuple[Side | None, Side | None]  # positive, negative; an unpaired example has one


def common_length(a: Tokens, b: Tokens) -> int:
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def choose_format(model: Model, format: str | None, *, prompted: bool = True) -> str:
    """By default, prompts are chat turns on a model with a template."""
    has_template = bool(model.tokenizer.chat_template)
    if format is None:
        return "chat" if has_template and prompted else "plain"
    choose("format", format, FORMATS)
    if format == "chat" and not has_template:
        raise InputError(f'{model.name} has no chat template: use format "plain"')
    return format


def format_for(model: Model, pairs: Pairs, format: str | None) -> str:
    return choose_format(model, format, prompted=any(pair.prompt for pair in pairs))


def template_settings(format: str) -> dict[str, Any]:
    return dict(TEMPLATE) if format == "chat" else {}


def render(model: Model, prompt: Prompt, format: str) -> str:
    """The text that the model continues."""
    if format == "plain":
        return as_plain(prompt)
    messages, lead = as_chat(prompt)
    day = date.fromisoformat(str(TEMPLATE["date"]))
    template = TODAY.sub(lambda call: repr(day.strftime(call[2])), model.tokenizer.get_chat_template())
    try:
        text = model.tokenizer.apply_chat_template(
            messages or [{"role": "user", "content": ""}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=TEMPLATE["enable_thinking"],
            date_string=day.strftime("%d %b %Y"),
            chat_template=template,
        )
    except jinja2.TemplateError as error:
        raise InputError(f"the chat template of {model.name} refused a prompt: {error}") from None
    return _continue(text, lead, format)


def _continue(text: str, completion: str, format: str) -> str:
    # A turn that opens with a special token, such as <|assistant|>, takes no space after it.
    return (
        text + completion
        if not completion or (format == "chat" and text.endswith(">"))
        else join(text, completion)
    )


def _tokenize(model: Model, texts: Sequence[str], format: str) -> list[Tokens]:
    """Whole texts, each with the tokenizer's start tokens once and no end token."""
    tokenizer = model.tokenizer
    bare, marked = tokenizer.encode("a", add_special_tokens=False), tokenizer.encode("a")
    start = tuple(marked[: marked.index(bare[0])]) if bare and format == "plain" else ()
    distinct = list(dict.fromkeys(texts))
    rows = tokenizer(distinct, add_special_tokens=False, return_attention_mask=False, verbose=False)
    tokens = {
        text: (() if tuple(row[: len(start)]) == start else start) + tuple(row)
        for text, row in zip(distinct, rows["input_ids"], strict=True)
    }
    return [tokens[text] for text in texts]


def _opening(model: Model) -> Tokens:
    """What stands before a text that has no prompt: the start token, or a line break."""
    tokenizer = model.tokenizer
    if tokenizer.bos_token_id is not None:
        return (tokenizer.bos_token_id,)
    newline = tokenizer.encode("\n", add_special_tokens=False)
    return tuple(newline) or (tokenizer.get_vocab().get("\n</w>", tokenizer.eos_token_id or 0),)


def check_length(model: Model, length: int, what: str) -> None:
    limit = min(model.context or MAX_TOKENS, MAX_TOKENS)
    if length > limit:
        whose = f"the context of {model.name}" if limit == model.context else "trimtab's limit"
        raise InputError(f"{what} is {length:,} tokens, past {whose} ({limit:,}): shorten it")


def encode_prompts(model: Model, prompts: Sequence[Prompt], format: str, new_tokens: int = 0) -> list[Tokens]:
    rows = _tokenize(model, [render(model, prompt, format) for prompt in prompts], format)
    for number, row in enumerate(rows, 1):
        check_length(model, len(row) + new_tokens, f"prompt {number} with {new_tokens:,} new tokens")
    return [row or _opening(model) for row in rows]


def encode_pairs(model: Model, pairs: Pairs, format: str) -> list[Encoded]:
    """Tokenize each side whole, then find in tokens where its prompt ends."""
    prompts = {prompt for pair in pairs for prompt in _prompts(pair)}
    rendered = {prompt: render(model, prompt, format) for prompt in prompts}
    texts = []
    for pair in pairs:
        for prompt, completion in zip(_prompts(pair), (pair.positive, pair.negative), strict=True):
            texts += [rendered[prompt], _continue(rendered[prompt], completion, format)]
    tokens = _tokenize(model, texts, format)
    opening = _opening(model)
    return [
        _divide(
            model, pair, tokens[4 * n : 4 * n + 4], opening, whole=not texts[4 * n], where=f"pair {n + 1}"
        )
        for n, pair in enumerate(pairs)
    ]


def _prompts(pair: Pair) -> tuple[Prompt, Prompt]:
    return pair.prompt, pair.prompt if pair.negative_prompt is None else pair.negative_prompt


def _divide(
    model: Model, pair: Pair, tokens: list[Tokens], opening: Tokens, whole: bool, where: str
) -> Encoded:
    prompts, texts = tokens[0::2], tokens[1::2]
    where = pair.origin or where
    if texts[0] == texts[1]:
        raise InputError(f"{where}: the two sides are identical once {model.name} has tokenized them")
    ends = list(map(common_length, prompts, texts))
    if pair.positive and pair.negative and pair.negative_prompt is None:
        shared = min(common_length(*texts), *(len(text) - 1 for text in texts))
        ends = [max(0, shared if whole else min(shared, *ends))] * 2
    sides: list[Side | None] = []
    for completion, text, end in zip((pair.positive, pair.negative), texts, ends, strict=True):
        side = Side(text[:end] or opening, text[end:])
        if completion and not side.completion:
            raise InputError(f"{where}: a completion has no tokens for {model.name}")
        check_length(model, len(side.prompt) + len(side.completion), where)
        sides.append(side if completion else None)
    return sides[0], sides[1]


def decode(model: Model, tokens: Sequence[int], after: Tokens = ()) -> str:
    """The text that `tokens` add. Some tokenizers drop a leading space unless they see what came before."""
    before, whole = (
        model.tokenizer.decode(list(part), skip_special_tokens=True, clean_up_tokenization_spaces=False)
        for part in (after[-4:], (*after[-4:], *tokens))
    )
    return whole.removeprefix(before)


def token_view(model: Model, pairs: Pairs, format: str) -> list[dict[str, Any]]:
    """For each pair, the token where `response` steering starts and each side's tokens. The last is read."""

    def pieces(tokens: Tokens) -> list[str]:
        return [model.tokenizer.decode([token]) for token in tokens]

    views = []
    for sides in encode_pairs(model, pairs, format):
        present = {name: side for name, side in zip(("positive", "negative"), sides, strict=True) if side}
        view: dict[str, Any] = {"steered_from": pieces(next(iter(present.values())).prompt[-1:])[0]}
        view |= {f"{name}_tokens": pieces(side.completion) for name, side in present.items()}
        views.append(view | {"read": [pieces(side.completion[-1:])[0] for side in present.values()]})
    return views
