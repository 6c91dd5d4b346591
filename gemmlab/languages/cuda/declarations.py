"""The kernels of a preprocessed CUDA text: their templates' arguments, and their parameters."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gemmlab.languages.arithmetic import evaluate
from gemmlab.languages.cuda.outline import Item, angled, items_of, reached, template_parameters
from gemmlab.languages.interface import (
    Declared,
    Entry,
    Expanded,
    Interface,
    SourceError,
    TemplateParameter,
)
from gemmlab.languages.language import Language
from gemmlab.languages.parsing import descendants, line_of
from gemmlab.languages.scopes import Scopes
from gemmlab.languages.signatures import file_scope, number, parameters_of, passed
from gemmlab.languages.text import (
    blanked,
    code_of,
    line_at,
    mentions,
    named_constants,
    without,
    without_directives,
)
from gemmlab.languages.types import Packing

_DYNAMIC_SHARED = re.compile(
    r"(?<=[;{}])[^;{}]*\b(?:extern\b[^;{}]*__shared__|__shared__\s+extern)\b[^;]*;"
)
#: CUDA's own functions, whose names a program may give to a host function or a kernel too.
_OVERLOADED = re.compile(
    r"__\w+|atomic\w+|make_\w+|all|any"
    r"|(?:f?(?:min|max|abs)|r?sqrt|exp|log|pow|tanh|round|ceil|floor|norm)f?"
)
_INSTANTIATION = re.compile(r"\btemplate\s+__global__\s+void\s+$")
_WIDEST_CELL = 16


def read_kernels(
    expanded: Expanded, language: Language, wanted: str | None, values: Mapping[str, object]
) -> Interface:
    """Only the kernel that may be chosen is read, since a file can hold dozens."""
    code = without_directives(code_of(expanded.text))
    names = list(dict.fromkeys(each.kernel for each in items_of(code) if each.kernel))
    if not names and (head := re.search(r"\b__global__\b[^;{]*{", code)):
        message = "this kernel lies inside something else; is a brace or a semicolon missing above?"
        raise SourceError(line_at(code, head.start()), message)
    given = "".join((wanted or "").partition("<")[0].split())
    fitting = [name for name in names if f"::{name}".endswith(f"::{given}")]
    if wanted and (given in names or len(fitting) == 1):
        chosen = {wanted: given if given in names else fitting[0]}
    else:
        chosen = {name: name for name in names}
    entries: dict[str, Entry | SourceError] = {}
    for key, name in chosen.items():
        try:
            if len(chosen) > 1 and name not in ("gemm", "reduce"):
                raise SourceError(None, f"{name} is one of several kernels")
            entries[key] = _Kernel(expanded, language, name, values).read(key)
        except SourceError as fault:
            entries[key] = fault
    bodies = [each.body for each in items_of(code) if each.body]
    return Interface(entries, without(code, [(start + 1, end) for start, end in bodies]))


class _Kernel:
    def __init__(
        self, expanded: Expanded, language: Language, name: str, values: Mapping[str, object]
    ) -> None:
        self._text, self._macros = code_of(expanded.text), expanded.macros
        self._code = without_directives(self._text)
        self._language, self._name, self._values = language, name, values
        self._short_name = name.rpartition("::")[2]
        definitions = [each for each in items_of(self._code) if each.kernel == name]
        self._item = definitions[0]
        self._template = template_parameters(self._code, self._item.start)[0]
        # A template's specializations go with it. A launch could not tell overloads apart.
        self._roots = definitions if self._template else definitions[:1]
        self._line = line_at(self._code, self._code.index(self._short_name, self._item.start))
        self._depends_on = {each.name for each in self._template}

    def read(self, written: str) -> Entry:
        arguments = self._template_arguments(written)
        items = reached(self._code, self._roots, re.findall(r"\w+", " ".join(arguments.values())))
        unused = [(e.start, e.end) for e in items_of(self._code) if e not in items]
        rest = items_of(self._code)[-1].end, len(self._code)
        kept = without(self._code, [*unused, rest, *(p for e in items for p in e.host_parts)])
        self._refuse_host_calls(kept)
        if torch := re.search(r"\b(?:torch|at|c10)::\w+", " ".join([kept, *arguments.values()])):
            message = f"{torch[0]} needs PyTorch's headers; use plain pointers, and float or half"
            raise SourceError(line_at(kept, min(torch.start(), self._item.end)), message)
        scopes = self._scopes(kept, items, arguments)
        declared = (
            *self._parameters(scopes),
            *self._constants(scopes),
            *self._shared(scopes, kept),
        )
        numbers = {e.name: arguments[e.name] for e in self._template if e.kind in ("int", "bool")}
        name = f"{self._name}_kernel" if _OVERLOADED.fullmatch(self._name) else self._name
        return Entry(
            self._short_name,
            self._language,
            declared,
            kept,
            instance=f"{name}<{', '.join(arguments.values())}>" if arguments else name,
            constants=named_constants(kept) | numbers,
            depends_on=frozenset(self._depends_on),
        )

    def _refuse_host_calls(self, kept: str) -> None:
        """The compiler never sees the function, and so would call it undeclared."""
        items = items_of(self._code)
        on_host = {name for e in items if e.body and not e.is_for_device for name in e.names or ()}
        for name in sorted(on_host - {self._short_name}):
            call = re.search(rf"(?<![\w.>:]){name}\s*\(", kept)
            is_declared = re.search(rf"(?<!return)(?<!else)(?<=[\w>])(?:\s+|\s*[*&]){name}\b", kept)
            if call and not is_declared and not _OVERLOADED.fullmatch(name):
                message = f"{name} is a host function; mark it __device__ to call it here"
                raise SourceError(line_at(kept, call.start()), message)

    def _template_arguments(self, written: str) -> dict[str, str]:
        """From `entry`, else `defines`, else the host's first launch, else their defaults."""
        stated, end = angled(written, written.find("<")) if "<" in written else ([], len(written))
        if written[end:].strip():
            raise SourceError(None, f"entry={written!r} is no kernel's name; write it as k<64, BN>")
        if len(stated) > len(self._template):
            names = ", ".join(each.name for each in self._template) or "none"
            message = f"entry gives {len(stated)} template arguments, and the kernel takes {names}"
            raise SourceError(self._line, message)
        launched, before = self._host_arguments()
        known = {**named_constants(self._code[:before]), **self._macros, **self._values}
        found = {
            each.name: self._stated_value(each, text, known, written)
            for each, text in zip(self._template, stated, strict=False)
        }
        for at, each in list(enumerate(self._template))[len(stated) :]:
            choices = (self._values.get(each.name), *launched[at : at + 1], each.default)
            values = (self._value(each, str(c), known | found) for c in choices if c is not None)
            found[each.name] = next(filter(None, values), each.default or "")
        if missing := [name for name, value in found.items() if not value]:
            shown = ("float" if each.kind == "type" else each.name for each in self._template)
            example = f"{self._short_name}<{', '.join(shown)}>"
            raise SourceError(
                self._line,
                f"{self._name} is a template, and nothing gives {', '.join(missing)}; write the "
                f'values in entry="{example}", or list them in `defines`',
                self._template,
            )
        return found

    def _host_arguments(self) -> tuple[list[str], int]:
        """The template's arguments in its first launch or instantiation, and the place of that."""
        for found in re.finditer(rf"\b{self._short_name}\s*(?=<[^<])", self._code):
            arguments, end = angled(self._code, found.end())
            is_launch = self._code[end:].lstrip().startswith("<<<")
            if is_launch or _INSTANTIATION.search(self._code, 0, found.start()):
                return arguments, end
        return [], len(self._code)

    def _value(self, of: TemplateParameter, text: str, known: Mapping[str, object]) -> str | None:
        """A number is worked out and a type's macros are expanded: the name stands by itself."""
        waiting = re.findall(r"[A-Za-z_]\w*", text)
        while waiting:
            if (name := waiting.pop()) in known and name not in self._depends_on:
                waiting += re.findall(r"[A-Za-z_]\w*", str(known[name]))
            self._depends_on.add(name)
        if of.kind in ("int", "bool"):
            value = evaluate(text.replace("//", "/"), known)
            if value is None:
                return None
            return str(value) if of.kind == "int" else str(bool(value)).lower()
        text = re.sub(r"\w+", lambda word: str(known.get(word[0], word[0])), text)
        last = re.findall(r"\w+", text.partition("<")[0])[-1:] or [""]
        declared = any(last[0] in (e.names or ()) for e in items_of(self._code) if e.is_for_device)
        return text if declared or self._language.built_in(text).dtype else None

    def _stated_value(
        self, of: TemplateParameter, text: str, known: Mapping[str, object], entry: str
    ) -> str:
        """What only the compiler can work out, such as `sizeof(float)`, is left to it."""
        value = self._value(of, text, known)
        is_undefined = text.isidentifier() and (text == of.name or not mentions(self._code, text))
        if not value and is_undefined:
            message = f"entry names {text}, which has no value; list it in `defines`"
            raise SourceError(self._line, message)
        is_overruled = of.name in self._values and not mentions(entry, of.name)
        if is_overruled and self._value(of, of.name, known) != value:
            message = f"entry sets {of.name} to {text}; write {of.name} there to have it follow"
            raise SourceError(self._line, f"{message} `defines`")
        return value or text

    def _scopes(self, kept: str, items: Sequence[Item], arguments: Mapping[str, str]) -> Scopes:
        """The template's arguments and any `extern __shared__` array follow, as the file's own."""
        words = {e.name: "using" if e.kind == "type" else "const int" for e in self._template}
        more = [f"{words[name]} {name} = {value};" for name, value in arguments.items()]
        own = _DYNAMIC_SHARED.search(kept, self._item.start, self._item.end)
        if shared := own or _DYNAMIC_SHARED.search(f";{kept}"):
            more.append(shared[0])
        pragmas = re.sub(r"(?m)^(?![ \t]*#).*", lambda line: blanked(line[0]), self._text)
        merged = "".join(map(max, kept, pragmas))  # a blank is the least of characters
        bodies = [each.body for each in items if each.body]
        if bodies and bodies[-1][1] >= len(kept) - 1 and kept[bodies[-1][1]] != "}":
            raise SourceError(line_at(kept, bodies[-1][0]), "this '{' is never closed")
        return file_scope("\n".join([merged, *more]), self._language, bodies)

    def _parameters(self, scopes: Scopes) -> Iterator[Declared]:
        for node in descendants(scopes.parsed.root, "function_declarator"):
            name = scopes.words(node.child_by_field_name("declarator"))
            if node.start_byte >= self._item.start and name.endswith(self._short_name):
                yield from (passed(*each) for each in parameters_of(scopes, self._name, node))
                return
        raise SourceError(
            self._line, f"cannot read the head of {self._name}; is a macro undefined?"
        )

    def _constants(self, scopes: Scopes) -> Iterator[Declared]:
        """The `__constant__` variables that the host was to fill."""
        for node in descendants(scopes.parsed.root, "declaration"):
            if mentions(scopes.qualifiers(node), "__constant__"):
                for declarator, each in scopes.declared(node):
                    if declarator and declarator.type != "init_declarator":
                        slot = number([each.name], each.type, line_of(node))
                        yield replace(slot, storage="symbol")

    def _shared(self, scopes: Scopes, kept: str) -> Iterator[Declared]:
        """All `extern __shared__` arrays start at one address, so one of them sizes it."""
        node = scopes.parsed.root.children[-1]
        if node.start_byte > len(kept) and node.type == "declaration" and "[" in scopes.words(node):
            array = scopes.first(node)
            found = re.search(rf"__shared__[^;]*\b{array.name}\b", kept)
            size = Packing("c").size(array.type.inner) or _WIDEST_CELL
            line = line_at(kept, found.start() if found else 0)
            yield Declared((array.name,), "local", array.type.cell.name, line, count=size)
