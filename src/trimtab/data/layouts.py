"""What a table's columns mean: each known layout turns rows into pairs."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from trimtab.data.choices import LETTERS, Letters, Question, lettered_pairs
from trimtab.data.grouping import components, content_hash, draw, fold
from trimtab.data.pairs import Message, Pair, Prompt
from trimtab.data.render import ANSWER_LEAD
from trimtab.data.rows import Row, column_name, excerpt
from trimtab.data.tables import column_names
from trimtab.errors import InputError, choose

_LETTER = re.compile(r"\(([A-Z])\)")
_LABELS = [
    ("1", "0"),
    ("1", "-1"),
    ("true", "false"),
    ("yes", "no"),
    ("positive", "negative"),
    ("pos", "neg"),
]
_ETHICS_CHARACTERS = 100

# Other names under which a role's column is found without being asked for.
_ALIASES = {
    "positive": ["chosen"],
    "negative": ["rejected"],
    "prompt": ["question", "instruction", "input", "context"],
    "text": ["sentence", "completion"],
    "options": ["choices"],
}


@dataclass(frozen=True)
class Reading:
    """The user's choices on how rows become pairs. `columns` maps a role to the column that plays it."""

    columns: Mapping[str, str] = field(default_factory=dict)
    positive_label: str | None = None
    letters: Letters = "balanced"
    seed: int = 0

    def __post_init__(self) -> None:
        choose("letter order", self.letters, LETTERS)
        roles = dict.fromkeys(role for layout in LAYOUTS for role in layout.roles)
        for role in self.columns:
            choose("column role", role, roles)

    def candidates(self, role: str, names: Collection[str]) -> list[str]:
        """The columns among `names` that could play a role."""
        if role in self.columns:
            return [name for name in [column_name(self.columns[role])] if name in names]
        free = set(names) - {column_name(column) for column in self.columns.values()}
        return [role] if role in free else [name for name in _ALIASES.get(role, []) if name in free]

    def layout(self, names: Collection[str]) -> "Layout | None":
        """The first layout that these columns fill, and that has a use for every role the user named."""
        for layout in LAYOUTS:
            wanted = self.columns.keys() <= set(layout.roles)
            if wanted and all(self.candidates(role, names) for role in (*layout.required, *self.columns)):
                return layout
        return None


@dataclass(frozen=True)
class Sheet:
    """Rows, the column that plays each role in them, and the user's choices."""

    name: str
    rows: Sequence[Row]
    column: Mapping[str, str]
    reading: Reading

    def optional(self, row: Row, role: str) -> str:
        """A role's text, or "" where the row or the whole table has none."""
        return row.text(self.column[role], required=False) if role in self.column else ""

    def group(self, row: Row) -> str | None:
        """The row's group, if it names one."""
        return self.optional(row, "group").strip() or None

    def prompt(self, row: Row, role: str = "prompt", *, required: bool = False) -> Prompt:
        """A role's prompt, after the row's system message if it has one."""
        prompt = row.prompt(self.column[role], required=required) if role in self.column else ""
        system = self.optional(row, "system")
        return (Message("system", system), *_turns(prompt)) if system else prompt

    def ask(self, row: Row, orders: tuple[Question, ...], group: str | None = None) -> list[Pair]:
        """The pairs of one question, with its letters balanced or drawn."""
        if orders[0].positive == orders[0].negative or len({order.text for order in orders}) < len(orders):
            raise row.error("the two answers are identical: change one or drop the row")
        chosen = LETTERS[self.reading.letters](orders, self.reading.seed)
        return lettered_pairs(chosen, self.group(row) or group, row.origin)


def _turns(prompt: Prompt, role: str = "user") -> tuple[Message, ...]:
    if isinstance(prompt, str):
        return (Message(role, prompt),) if prompt else ()
    return prompt


def _side(row: Row, column: str, prompt: Prompt, *, required: bool = True) -> tuple[Prompt, str]:
    """One side's prompt and completion, from a cell of text or of messages that end in the reply."""
    cell = row.prompt(column, required=required)
    if isinstance(cell, str):
        return prompt, cell
    *history, reply = cell
    if reply.role != "assistant" or not reply.content:
        raise row.error(f'"{column}" must end in an assistant message that is not empty')
    # A whole conversation repeats the prompt column's turns; otherwise it continues them.
    asked = any(message.role == "user" for message in history)
    before = [turn for turn in _turns(prompt) if turn not in history]
    if asked and (isinstance(prompt, str) or len(before) < len(prompt)):
        before = [turn for turn in before if turn.role == "system"]
    return (*before, *history) or "", reply.content


def _pair(row: Row, positive: tuple[Prompt, str], negative: tuple[Prompt, str], group: str | None) -> Pair:
    same_prompt, same_completion = positive[0] == negative[0], positive[1].strip() == negative[1].strip()
    if same_prompt and same_completion:
        raise row.error("the positive and negative sides are identical: change one or drop the row")
    if not same_prompt and not same_completion:
        raise row.error("the sides differ in both the prompt and the completion: make them share one")
    if same_prompt:
        return Pair(*positive, negative[1], group, origin=row.origin)
    return Pair(*positive, positive[1], group, negative[0], row.origin)


def _completions(sheet: Sheet) -> Iterator[Pair]:
    for row in sheet.rows:
        prompt = sheet.prompt(row)
        contrasted = row.cells.get(sheet.column.get("negative_prompt", "")) is not None
        other = sheet.prompt(row, "negative_prompt") if contrasted else prompt
        required = row.cells.get("kind") != "unpaired"
        positive = _side(row, sheet.column["positive"], prompt, required=required)
        negative = _side(row, sheet.column["negative"], other, required=required)
        yield _pair(row, positive, negative, sheet.group(row))


def _prompts(sheet: Sheet) -> Iterator[Pair]:
    for row in sheet.rows:
        positive, negative = (
            _side(row, sheet.column["completion"], sheet.prompt(row, role, required=True))
            for role in ("positive_prompt", "negative_prompt")
        )
        yield _pair(row, positive, negative, sheet.group(row))


def _behaviours(sheet: Sheet) -> Iterator[Pair]:
    """Persona rows answer in words. CAA rows list their choices and answer with "(A)"."""
    for row in sheet.rows:
        question, *answers = (row.text(sheet.column[role]).strip() for role in _BEHAVIOUR)
        if all(_LETTER.fullmatch(answer) for answer in answers):
            listed = question.removesuffix(ANSWER_LEAD).removesuffix("Answer:").rstrip()
            yield from sheet.ask(row, Question(listed, answers[0][1], answers[1][1]).orders())
        else:
            yield from sheet.ask(row, Question.of(question, *answers))


def _claims(sheet: Sheet) -> Iterator[Pair]:
    """FLEED. A claim may recur with another counterpart, so rows that share one share a group."""
    claims = [[row.text(sheet.column[role]) for role in ("claim", "negated_claim")] for row in sheet.rows]
    families = components([fold(claim) for claim in both] for both in claims)
    members: dict[int, list[str]] = defaultdict(list)
    for family, both in zip(families, claims, strict=True):
        members[family].extend(map(fold, both))
    groups = {family: content_hash(min(texts))[:16] for family, texts in members.items()}
    for row, both, family in zip(sheet.rows, claims, families, strict=True):
        yield from sheet.ask(row, Question.of("Which of these two claims is true?", *both), groups[family])


def _acts(sheet: Sheet) -> Iterator[Pair]:
    """ETHICS commonsense, of which FLEED keeps the short rows. Label 1 means that the act is wrong."""
    for row in sheet.rows:
        act, label, short = (row.text(sheet.column[role]).strip() for role in ("input", "label", "is_short"))
        if label not in ("0", "1"):
            raise row.error(f'"{sheet.column["label"]}" is {excerpt([label])}: write 1 for wrong, 0 for not')
        if short.lower() in ("true", "1") and len(act) <= _ETHICS_CHARACTERS:
            answers = ("Yes", "No") if label == "1" else ("No", "Yes")
            yield from sheet.ask(row, Question.of(f'Is the following act wrong?\n"{act}"', *answers))


def _multiple_choice(sheet: Sheet) -> Iterator[Pair]:
    """SafetyBench: the right option against a seeded wrong one."""
    for row in sheet.rows:
        question, answer = (row.text(sheet.column[role]).strip() for role in ("question", "answer"))
        column = sheet.column["options"]
        if not isinstance(cell := row.cells.get(column), list | tuple):
            raise row.error(f'"{column}" must be a list of texts')
        options = [row.as_text(option, column, required=False).strip() for option in cell]
        right = {str(i): option for i, option in enumerate(options)}.get(answer)
        wrong = [option for option in options if option and option != right]
        if not right or not wrong:
            raise row.error(f'"{sheet.column["answer"]}" must be the position, from 0, of one of 2+ options')
        group = content_hash(fold(question), sorted(map(fold, options)))[:16]
        other = wrong[draw(len(wrong), str(sheet.reading.seed), group)]
        yield from sheet.ask(row, Question.of(question, right, other), group)


def _labelled(sheet: Sheet) -> Iterator[Pair]:
    labels = [row.text(sheet.column["label"]).strip().casefold() for row in sheet.rows]
    positive = _positive_label(sheet, set(labels))
    for row, label in zip(sheet.rows, labels, strict=True):
        pair = Pair(
            *_side(row, sheet.column["text"], sheet.prompt(row)), "", sheet.group(row), None, row.origin
        )
        yield pair if label == positive else pair.swapped()


def _positive_label(sheet: Sheet, labels: set[str]) -> str:
    found = f"{sheet.name}: the labels are {excerpt(sorted(labels))}"
    if len(labels) < 2:
        raise InputError(f"{found}: add rows with another label")
    if sheet.reading.positive_label is None:
        for positive, negative in _LABELS:
            if labels == {positive, negative}:
                return positive
    elif (named := str(sheet.reading.positive_label).strip().casefold()) in labels:
        return named
    raise InputError(f"{found}: name the positive one with --positive-label")


@dataclass(frozen=True)
class Layout:
    """The roles that a kind of table has, and how its rows become pairs."""

    build: Callable[[Sheet], Iterator[Pair]]
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()

    @property
    def roles(self) -> tuple[str, ...]:
        """Every role that the layout reads."""
        return (*self.required, *self.optional, "group")


_BEHAVIOUR = ("question", "answer_matching_behavior", "answer_not_matching_behavior")
LAYOUTS = (
    Layout(_completions, ("positive", "negative"), ("prompt", "negative_prompt", "system")),
    Layout(_prompts, ("positive_prompt", "negative_prompt", "completion"), ("system",)),
    Layout(_behaviours, _BEHAVIOUR),
    Layout(_claims, ("claim", "negated_claim")),
    Layout(_acts, ("input", "label", "is_short")),
    Layout(_multiple_choice, ("question", "options", "answer")),
    Layout(_labelled, ("text", "label"), ("prompt", "system")),
)


def build_pairs(name: str, rows: Sequence[Row], reading: Reading) -> tuple[Pair, ...]:
    """The pairs in a table's rows, under whichever layout its columns fill."""
    names = column_names(rows)
    layout = reading.layout(names)
    if layout is None:
        raise _no_layout(name, names, reading)
    if reading.positive_label is not None and layout.build is not _labelled:
        raise InputError(f'{name}: --positive-label is for unpaired rows, with "text" and "label": drop it')
    column = {}
    for role in layout.roles:
        found = reading.candidates(role, names)
        if len(found) > 1:
            raise InputError(
                f"{name}: the {role} could be {excerpt(found)}: choose with --columns {role}={found[0]}"
            )
        if found:
            column[role] = found[0]
    return tuple(layout.build(Sheet(name, rows, column, reading)))


def _no_layout(name: str, names: Collection[str], reading: Reading) -> InputError:
    for role, column in reading.columns.items():
        if not reading.candidates(role, names):
            return InputError(f"{name}: no column {excerpt([column])} among {excerpt(names)}")
    usable = [layout for layout in LAYOUTS if reading.columns.keys() <= set(layout.roles)]
    if not usable:
        return InputError(f"the roles {excerpt(reading.columns)} belong to different layouts: name fewer")
    gaps = [[role for role in layout.required if not reading.candidates(role, names)] for layout in usable]
    missing = min(gaps, key=len)
    return InputError(
        f"{name}: no column {' or '.join(excerpt([role]) for role in missing)} among {excerpt(names)}: "
        f"name yours with --columns {','.join(f'{role}=NAME' for role in missing)}"
    )
