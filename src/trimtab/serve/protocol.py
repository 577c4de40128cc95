"""OpenAI's request and response shapes, as far as the server supports them."""

import time
import uuid
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from trimtab.data import Message, Prompt

# Options that would change the answer and are not implemented, with the values that ask for nothing.
UNSUPPORTED = {
    "n": 1,
    "best_of": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "logit_bias": {},
    "logprobs": False,
    "echo": False,
    "suffix": "",
    "tools": [],
    "functions": [],
    "response_format": {"type": "text"},
}
Stop = Annotated[str, Field(min_length=1, max_length=256)]


class Ask(BaseModel):
    model_config = ConfigDict(extra="allow")

    steering: dict[str, Annotated[FiniteFloat, Field(ge=-1e6, le=1e6)]] | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    seed: int | None = None
    stop: Stop | Annotated[list[Stop], Field(max_length=4)] | None = None
    stream: bool | None = False
    stream_options: dict[str, bool] | None = None

    @model_validator(mode="after")
    def _refuse_unsupported(self) -> "Ask":
        for name, value in (self.model_extra or {}).items():
            if name in UNSUPPORTED and value not in (None, UNSUPPORTED[name]):
                raise ValueError(f"{name} is not supported")
        return self

    @property
    def stops(self) -> list[str]:
        return [self.stop] if isinstance(self.stop, str) else self.stop or []

    def as_prompt(self) -> Prompt:
        raise NotImplementedError


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class Turn(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[TextPart]

    def as_message(self) -> Message:
        text = self.content if isinstance(self.content, str) else "".join(part.text for part in self.content)
        return Message("system" if self.role == "developer" else self.role, text)


class ChatAsk(Ask):
    messages: list[Turn] = Field(min_length=1)

    def as_prompt(self) -> Prompt:
        return tuple(turn.as_message() for turn in self.messages)


class CompletionAsk(Ask):
    prompt: str | tuple[str]

    def as_prompt(self) -> Prompt:
        return self.prompt if isinstance(self.prompt, str) else self.prompt[0]


class Reply:
    """The documents of one answer."""

    def __init__(self, ask: Ask, model: str) -> None:
        self._chat, self._stream = isinstance(ask, ChatAsk), ask.stream
        kind = "chat.completion" + ".chunk" * bool(ask.stream) if self._chat else "text_completion"
        prefix = "chatcmpl" if self._chat else "cmpl"
        self._head = {
            "id": f"{prefix}-{uuid.uuid4().hex}",
            "object": kind,
            "created": int(time.time()),
            "model": model,
        }
        self._role = {"role": "assistant"}

    def text(self, text: str, finish_reason: str | None) -> dict[str, Any]:
        part = (
            {"delta" if self._stream else "message": self._role | {"content": text}}
            if self._chat
            else {"text": text}
        )
        self._role = {}  # clients join the pieces of a stream, so the role is sent once
        return self._head | {
            "choices": [{"index": 0, **part, "logprobs": None, "finish_reason": finish_reason}]
        }

    def usage(self, prompt: int, completion: int) -> dict[str, Any]:
        usage = {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
        }
        return self._head | {"choices": [], "usage": usage}
