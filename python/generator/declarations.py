"""Reads the small part of C++ that op headers are written in. Anything else is an error, never skipped."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

TOKEN = re.compile(r"""//.*|"[^"\n]*"|\d[\w.']*(?:(?<=[eE])[-+]\d+)?|\w+(?:::\w+)*|\S""")
CLOSER = {"(": ")", "{": "}", "[": "]"}


class UnsupportedError(Exception):
    pass


@dataclass(frozen=True)
class Type:
    """For `std::function<R(A, B)>`, the arguments are R, A and B."""

    name: str
    arguments: tuple["Type", ...] = ()
    is_reference: bool = False


@dataclass(frozen=True)
class Member:
    """A parameter or a field."""

    name: str
    type: Type
    default: str | None
    doc: str = ""


@dataclass(frozen=True)
class Function:
    name: str
    result: Type
    parameters: list[Member]
    doc: str
    place: str


@dataclass
class Declarations:
    functions: list[Function] = field(default_factory=list)
    structs: dict[str, list[Member]] = field(default_factory=dict)
    enums: dict[str, list[str]] = field(default_factory=dict)
    aliases: dict[str, Type] = field(default_factory=dict)


@dataclass(frozen=True)
class Token:
    text: str
    line: int
    doc: str  # the /// lines before it


def tokens_of(text: str) -> Iterator[Token]:
    """As in Doxygen, a comment before `///@{` is shared by the declarations up to `///@}`."""
    doc: list[str] = []
    shared: list[str] = []
    for number, line in enumerate(text.splitlines(), 1):
        for word in [] if line.startswith("#") else TOKEN.findall(line):
            if word in ("///@{", "///@}"):
                shared, doc = doc, []
            elif line.lstrip().startswith("///"):
                doc.append(word.removeprefix("///").strip())
            elif not word.startswith("//"):
                yield Token(word, number, "\n".join(doc or shared))
                doc = []
    yield Token("", text.count("\n"), "")


class Parser:
    def __init__(self, header: Path, found: Declarations) -> None:
        text = header.read_text()
        self.header = header
        self.found = found
        self.tokens = list(tokens_of(text))
        self.position = 0
        self.scope = ""
        self.summary = "\n".join(
            line[3:] for line in takewhile(lambda line: line[:2] == "//", text.splitlines())
        )

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    @property
    def place(self) -> str:
        return f"{self.header}:{self.next.line}"

    def unexpected(self, expected: str) -> UnsupportedError:
        return UnsupportedError(f"{self.place}: expected {expected}, got '{self.next.text}'")

    def take(self) -> str:
        if not self.next.text:
            raise self.unexpected("more")
        self.position += 1
        return self.tokens[self.position - 1].text

    def accept(self, text: str) -> bool:
        return self.next.text == text and bool(self.take())

    def expect(self, *texts: str) -> None:
        for text in texts:
            if not self.accept(text):
                raise self.unexpected(f"'{text}'")

    def name(self) -> str:
        if not re.fullmatch(r"[\w:]+", self.next.text) or self.next.text in ("template", "operator"):
            raise self.unexpected("a plain function, struct, enum class or alias")
        return self.take()

    def text_until(self, *ends: str) -> str:
        words = []
        while self.next.text not in ends:
            words.append(word := self.take())
            if word in CLOSER:
                words += [self.text_until(CLOSER[word]), self.take()]
        return " ".join(filter(None, words))

    def parse_header(self) -> None:
        self.expect("namespace", "kiln::ops", "{")
        while not self.accept("}"):
            if not self.parse_type_declaration():
                self.parse_function()
        if self.next.text:
            raise self.unexpected("nothing after the namespace")

    def parse_type_declaration(self) -> bool:
        if self.accept("enum"):
            self.parse_enum()
        elif self.accept("struct"):
            self.parse_struct()
        elif self.accept("using"):
            name = self.scope + self.name()
            self.expect("=")
            self.found.aliases[name] = self.parse_type()
        elif self.accept("class"):
            self.text_until(";")  # A function can take it only if it has a conversion of its own.
        else:
            return False
        self.expect(";")
        return True

    def parse_enum(self) -> None:
        self.expect("class")
        names = self.found.enums[self.scope + self.name()] = []
        self.text_until("{")
        self.expect("{")
        while not self.accept("}"):
            names.append(self.name())
            self.accept(",")

    def parse_struct(self) -> None:
        outer, name = self.scope, self.scope + self.name()
        fields = self.found.structs[name] = []
        self.scope = f"{name}::"
        self.expect("{")
        while not self.accept("}"):
            if self.parse_type_declaration():
                continue
            doc, type_ = self.next.doc, self.parse_type()
            while not fields or self.tokens[self.position - 1].text != ";":
                fields.append(Member(self.name(), type_, self.parse_default(",", ";"), doc))
                self.expect("," if self.next.text == "," else ";")
        self.scope = outer

    def parse_type(self) -> Type:
        self.accept("const")
        name = self.name()
        if any(
            self.scope + name in kind for kind in (self.found.enums, self.found.structs, self.found.aliases)
        ):
            name = self.scope + name
        arguments = []
        if self.accept("<"):
            while not self.accept(">"):
                arguments.append(self.parse_type())
                if self.next.text == "(":
                    arguments += [parameter.type for parameter in self.parse_parameters()]
                self.accept(",")
        alias = self.found.aliases.get(name, Type(name, tuple(arguments)))
        return Type(alias.name, alias.arguments, self.accept("&"))

    def parse_default(self, *ends: str) -> str | None:
        return self.text_until(*ends) if self.accept("=") or self.next.text == "{" else None

    def parse_parameters(self) -> list[Member]:
        parameters = []
        self.expect("(")
        while not self.accept(")"):
            is_const, type_ = self.next.text == "const", self.parse_type()
            if type_.is_reference and not is_const:
                raise self.unexpected("a parameter that the function does not change")
            name = "" if self.next.text in ("=", ",", ")") else self.name()
            parameters.append(Member(name, type_, self.parse_default(",", ")")))
            self.accept(",")
        return parameters

    def parse_function(self) -> None:
        doc = self.next.doc
        place, result, name = self.place, self.parse_type(), self.name()
        parameters = [parameter for parameter in self.parse_parameters() if parameter.type.name != "CallSite"]
        self.expect(";")
        whole_doc = "\n\n".join(filter(None, [doc, self.summary]))
        self.found.functions.append(Function(name, result, parameters, whole_doc, place))


def read_declarations(umbrella: Path) -> Declarations:
    """Everything in the op headers that `umbrella` includes, and in those that they include."""
    found = Declarations()
    seen = set()

    def read_includes(header: Path) -> None:
        for name in re.findall(r'#include "kiln/capture/(ops/.+)"', header.read_text()):
            if (included := umbrella.parent / name) not in seen:
                seen.add(included)
                read_includes(included)
                Parser(included, found).parse_header()

    read_includes(umbrella)
    return found
