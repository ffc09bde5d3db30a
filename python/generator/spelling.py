"""How each C++ type is written in the two generated files. native/conversions.h converts these types."""

import ast
import keyword
from dataclasses import dataclass

from generator.declarations import Declarations, Member, Type, UnsupportedError

PARAMETER_TYPES = {
    "bool": "bool",
    "int64_t": "int",
    "uint64_t": "int",
    "double": "float",
    "std::string": "str",
    "std::string_view": "str",
    "DType": "DTypeLike",
    "Dim": "Size",
    "Array": "ArrayLike",
    "Literal": "ArrayLike",
    "Operand": "Operand",
    "Tensor": "Operand",
    "TensorType": "Tensor | TensorSpec",
    "Axes": "int | Sequence[int]",
}
RESULT_TYPES = {"void": "None", "std::string": "str", "Dim": "Size", "Operand": "Tensor", "Tensor": "Tensor"}
ALIASES = {
    "Ints": Type("std::vector", (Type("int64_t"),)),
    "Shape": Type("std::vector", (Type("Dim"),)),
    "Tensors": Type("std::vector", (Type("Tensor"),)),
    "OptionalTensor": Type("std::optional", (Type("Tensor"),)),
}


def python_name(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def cpp_type(type_: Type) -> str:
    """The type of a variable that can be passed as `type_`."""
    if type_.name == "std::function":
        result, *parameters = type_.arguments
        spelled = [f"const {cpp_type(each)}&" if each.is_reference else cpp_type(each) for each in parameters]
        return f"std::function<{cpp_type(result)}({', '.join(spelled)})>"
    if type_.arguments:
        return f"{type_.name}<{', '.join(map(cpp_type, type_.arguments))}>"
    return type_.name.replace("string_view", "string")


@dataclass
class Speller:
    declarations: Declarations

    def __post_init__(self) -> None:
        # Each struct that is returned, with its annotated fields.
        self.result_structs: dict[str, list[str]] = {}

    def parameter(self, type_: Type) -> str:
        match ALIASES.get(type_.name, type_):
            case Type(name) if name in PARAMETER_TYPES:
                return PARAMETER_TYPES[name]
            case Type(name) if name in self.declarations.enums:
                return f"Literal{self.declarations.enums[name]}"
            case Type("std::optional", (item,)):
                return f"{self.parameter(item)} | None"
            case Type("std::vector", (item,)):
                return f"{self.parameter(item)} | Sequence[{self.parameter(item)}]"
            case Type("std::function", (result, *parameters)):
                returned = "object" if result.name == "void" else self.parameter(result)
                return f"Callable[[{', '.join(map(self.result, parameters))}], {returned}]"
        raise UnsupportedError(f"Python cannot pass a {cpp_type(type_)}")

    def result(self, type_: Type) -> str:
        match ALIASES.get(type_.name, type_):
            case Type(name) if name in RESULT_TYPES:
                return RESULT_TYPES[name]
            case Type(name) if name in self.declarations.structs:
                fields = self.declarations.structs[name]
                self.result_structs[name] = [f"{python_name(f.name)}: {self.result(f.type)}" for f in fields]
                return name
            case Type("std::optional", (item,)):
                return f"{self.result(item)} | None"
            case Type("std::vector", (item,)):
                return f"list[{self.result(item)}]"
            case Type("std::array", (item, _)):
                return f"tuple[{self.result(item)}, ...]"
            case Type("std::pair" | "std::tuple", items):
                return f"tuple[{', '.join(map(self.result, items))}]"
        raise UnsupportedError(f"Python cannot receive a {cpp_type(type_)}")

    def literal(self, member: Member) -> str | None:
        """The member's default in Python, if it is a plain one. C++ supplies any other."""
        text = (member.default or "").replace("- ", "-")
        if member.type.name in self.declarations.enums and "::" in text:
            return repr(text.rpartition("::")[2])
        if text in ("true", "false"):
            return text.capitalize()
        try:
            return text if isinstance(ast.literal_eval(text), int | float | str) else None
        except (SyntaxError, TypeError, ValueError):
            return None
