"""Prompts as chat turns or as text to continue. No tokenizer is involved."""

import re
import unicodedata

from trimtab.data.pairs import Prompt

ANSWER_LEAD = "Answer: ("

# Chinese and Japanese, with their punctuation, put no spaces between words. Korean does.
_UNSPACED = re.compile("[\u2e80-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]{2}")
_OPENS = re.compile(r"""(?:^|\s)["']$|[¿¡$]$""")
_CLOSES = re.compile(r"""[.,](?!\d)|[;:!?%…]|["'](?!\w)|['’](?:s|t|d|m|re|ve|ll)\b|n['’]t\b""")


def as_chat(prompt: Prompt) -> tuple[list[dict[str, str]], str]:
    """The messages for a chat template, and the text that the assistant's turn starts with."""
    if not isinstance(prompt, str):
        return [message._asdict() for message in prompt], ""
    question = prompt.removesuffix("\n" + ANSWER_LEAD)
    return [{"role": "user", "content": question}], "" if question == prompt else ANSWER_LEAD


def as_plain(prompt: Prompt) -> str:
    """The prompt as text to continue. Messages become a transcript that ends in "Assistant:"."""
    if isinstance(prompt, str):
        return prompt
    return "".join(f"{role.capitalize()}: {content}\n" for role, content in prompt) + "Assistant:"


def join(prompt_text: str, completion: str) -> str:
    """A plain prompt and its completion, with a space between them where one was evidently left out."""
    if not prompt_text or not completion:
        return prompt_text + completion
    last, first = prompt_text[-1], completion[0]
    touching = (
        last.isspace()
        or first.isspace()
        or unicodedata.category(last) in ("Ps", "Pi")  # opening brackets and quotes
        or unicodedata.category(first) in ("Pe", "Pf")  # closing ones
        or _OPENS.search(prompt_text[-2:])
        or _CLOSES.match(completion)
        or _UNSPACED.match(last + first)
    )
    return prompt_text + ("" if touching else " ") + completion
