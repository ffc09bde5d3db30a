"""Keeps track of what each slot of an executable's cache holds, and runs what sequences lack."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from kiln._arrays import Array
from kiln._errors import InputError
from kiln._executable import Executable


@dataclass(frozen=True)
class Source:
    """What the encoder takes for one sequence."""

    inputs: Mapping[str, Array] = field(compare=False)
    content: tuple[bytes, ...]

    @classmethod
    def of(cls, inputs: Mapping[str, Array]) -> "Source":
        return cls(inputs, tuple(array.tobytes() for array in inputs.values()))


@dataclass(frozen=True)
class Text:
    """A sequence. Only texts of one `conversation` share rows, so no call's bits depend on another call."""

    conversation: int
    source: Source | None
    tokens: Array

    def shared_with(self, other: "Text") -> int:
        """How many tokens the two begin with alike."""
        if self.conversation != other.conversation or self.source != other.source:
            return 0
        count = min(len(self.tokens), len(other.tokens))
        differences = np.flatnonzero(self.tokens[:count] != other.tokens[:count])
        return int(differences[0]) if len(differences) else count

    def first(self, count: int) -> "Text":
        return Text(self.conversation, self.source, self.tokens[:count])


NOTHING = Text(-1, None, np.empty(0, np.int64))


class Slots:
    """Slots are found by their content, so beams, retries and several callers need no care of their own."""

    def __init__(self, executable: Executable) -> None:
        metadata = executable.metadata
        self._entries = executable.entries
        self._context = int(metadata["generation.context"])
        self._can_go_back = "generation.recurrent" not in metadata
        self._longest_piece = self._entries["prefill"].dims["tokens"][1] or self._context
        self._held = [NOTHING] * int(metadata["generation.slots"])
        self._lock = threading.Lock()

    def logits(self, texts: Sequence[Text], count: int) -> Array:
        """What follows each of the last `count` tokens, as [texts, count, vocabulary].

        A shorter text starts with zeros.
        """
        self._expect_room(texts)
        with self._lock:
            steps = [
                self._next_logits([text.first(max(len(text.tokens) - back, 0)) for text in texts])
                for back in reversed(range(count))
            ]
        return steps[0][:, None] if count == 1 else np.stack(steps, axis=1)

    def _expect_room(self, texts: Sequence[Text]) -> None:
        if len(texts) > len(self._held):
            raise InputError(
                f"there is no free slot: {len(texts)} sequences, counting beams, need more than the "
                f"cache's {len(self._held)}; compile with dims={{'batch': (1, {len(texts)})}}"
            )
        for text in texts:
            if not len(text.tokens):
                raise InputError("a sequence has no token")
            if len(text.tokens) > self._context:
                raise InputError(
                    f"a sequence of {len(text.tokens)} tokens is beyond the context of {self._context}; "
                    "compile with a greater dims={'context': ...}"
                )

    def _next_logits(self, texts: Sequence[Text]) -> Array:
        """Equal texts, as beams are at first, run once."""
        (vocabulary,) = self._entries["decode"].outputs["logits"].shape
        logits = np.zeros((len(texts), int(vocabulary)), np.float32)
        twins = [
            next(
                (
                    row
                    for row, other in enumerate(texts[:own])
                    if other.shared_with(text) == len(text.tokens) == len(other.tokens)
                ),
                own,
            )
            for own, text in enumerate(texts)
        ]
        rows = [row for row, twin in enumerate(twins) if row == twin and len(texts[row].tokens)]
        slots = dict(zip(rows, self._place([texts[row] for row in rows]), strict=True))
        starts = {row: self._prepare(slot, texts[row]) for row, slot in slots.items()}
        decoded = [row for row in rows if starts[row] + 1 == len(texts[row].tokens)]
        if decoded:
            logits[decoded] = self._decode([slots[row] for row in decoded], [texts[row] for row in decoded])
        for row in set(rows) - set(decoded):
            logits[row] = self._prefill(slots[row], texts[row], starts[row])
        return logits if len(rows) == len(texts) else logits[twins]

    def _usable(self, slot: int, text: Text) -> int:
        """How many of the slot's tokens need not run again. The last always does, for its logits."""
        shared = min(self._held[slot].shared_with(text), len(text.tokens) - 1)
        return shared if self._can_go_back or shared == len(self._held[slot].tokens) else 0

    def _place(self, texts: Sequence[Text]) -> list[int]:
        """A text takes the slot that has most of it, or a copy if another has taken that."""

        def best(slots: Sequence[int], text: Text) -> int:
            return max(
                slots, key=lambda slot: (self._usable(slot, text), self._held[slot].source == text.source)
            )

        parents = [best(range(len(self._held)), text) for text in texts]
        free = [slot for slot in range(len(self._held)) if slot not in parents]
        places: list[int] = []
        for parent, text in zip(parents, texts, strict=True):
            if parent not in places:
                places.append(parent)
                continue
            places.append(slot := best(free, text))
            free.remove(slot)
            if self._usable(parent, text) > self._usable(slot, text):
                start, self._held[slot] = self._usable(slot, text), NOTHING
                self._entries["copy_slot"](parent, slot, start)
                self._held[slot] = self._held[parent]
        return places

    def _run(self, name: str, slot: int, *inputs: object) -> Array:
        """A file with one slot need not have the entry points that name one."""
        result: Array = self._entries[f"{name}_slot"](*inputs, slot) if slot else self._entries[name](*inputs)
        return result

    def _prepare(self, slot: int, text: Text) -> int:
        """Gives the position from which the text has to run."""
        if text.source and text.source != self._held[slot].source:
            self._held[slot] = NOTHING
            self._run("encode", slot, *text.source.inputs.values())
        start = self._usable(slot, text)
        # What lies beyond is forgotten first, in case the run is interrupted.
        self._held[slot] = text.first(start if self._can_go_back else 0)
        return start

    def _prefill(self, slot: int, text: Text, start: int) -> Array:
        for position in range(start, len(text.tokens), self._longest_piece):
            logits = self._run(
                "prefill", slot, text.tokens[position : position + self._longest_piece], position
            )
        self._held[slot] = text
        return logits

    def _decode(self, slots: Sequence[int], texts: Sequence[Text]) -> Array:
        tokens, positions = [text.tokens[-1] for text in texts], [len(text.tokens) - 1 for text in texts]
        logits: Array = (
            self._entries["decode"](tokens[0], positions[0])
            if slots == [0]
            else self._entries["decode_slots"](tokens, positions, slots)
        )
        for slot, text in zip(slots, texts, strict=True):
            self._held[slot] = text
        return logits
