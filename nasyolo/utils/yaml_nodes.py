"""Reads YAML and remembers the line of each value, so that an error can point at it.

Scalars stay text until the caller asks for a type. So `1e-3` can be a number, and a class can be called `no`.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import yaml

from nasyolo.utils.errors import InputError, suggest
from nasyolo.utils.files import read_text

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 1 << 20, 50_000, 32
# What to add to a PyYAML error that contains these words.
HINTS = {"alias": " Put a pattern that starts with * in quotes.", "'\\t'": " Use spaces, not tabs."}


@dataclass(frozen=True)
class YamlNode:
    source: str
    node: yaml.Node
    keys: tuple[str, ...] = ()

    def fail(self, problem: str) -> NoReturn:
        where = f", in {' > '.join(self.keys)}" if self.keys else ""
        line = f", line {self.node.start_mark.line + 1}" if self.node.start_mark else ""
        raise InputError(f"{self.source}{line}{where}: {problem}")

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    @property
    def is_empty(self) -> bool:
        return self.node.tag == "tag:yaml.org,2002:null"

    @property
    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            self.fail(f"expected a single value, found a {'list' if self.is_list else 'mapping'}.")
        return str(self.node.value).strip()

    def items(self) -> list[YamlNode]:
        """Return the members of a list. Any other value counts as a list of one."""
        if not self.is_list:
            return [self]
        return [YamlNode(self.source, node, self.keys) for node in self.node.value]

    def entries(self, valid: Collection[str] | None = None, what: str = "key") -> dict[str, YamlNode]:
        """Return the members of a mapping. With `valid`, keys must be among those, in any letter case."""
        if self.is_empty:
            return {}
        if not self.is_mapping:
            self.fail("expected lines of the form `key: value`.")
        found: dict[str, YamlNode] = {}
        for key_node, value in self.node.value:
            key = YamlNode(self.source, key_node, self.keys)
            name = key.text if valid is None else key.one_of(valid, what)
            if name in found:
                key.fail(f"'{name}' is given twice. Keep one.")
            found[name] = YamlNode(self.source, value, (*self.keys, name))
        return found

    def key_of(self, name: str) -> YamlNode:
        """Return the node of a mapping's key, which may be on an earlier line than its value."""
        return next(YamlNode(self.source, key, self.keys) for key, _ in self.node.value if key.value.strip() == name)

    def one_of(self, valid: Collection[str], what: str) -> str:
        name = self.text.lower()
        if name not in valid:
            self.fail(f"unknown {what} '{self.text}'. {suggest(name, valid)}")
        return name


def parse_document(text: str, source: str) -> YamlNode:
    text = text.replace("\xa0", " ")  # text copied from a web page has no-break spaces, which YAML takes for letters
    try:
        _check_limits(text, source)
        node = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "".join(hint for sign, hint in HINTS.items() if sign in f"{error.context} {error.problem}")
        raise InputError(f"{source}, line {line}: this is not valid YAML ({error.problem}).{hint}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: this is not valid YAML ({str(error).splitlines()[0]}).") from None
    if node is None:
        raise InputError(f"{source}: the file is empty.")
    return YamlNode(source, node)


def read_document(path: Path) -> YamlNode:
    return parse_document(read_text(path, MAX_BYTES), str(path))


def _check_limits(text: str, source: str) -> None:
    """Refuse deep nesting, which would overflow the stack, and aliases that expand to too many values."""
    sizes: dict[str | None, float] = {}
    opened: list[tuple[str | None, float]] = []
    values = 0.0
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            values, sizes[event.anchor] = values + 1, math.inf  # for an alias within itself
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 64  # a long one counts as several
            values += sizes[event.anchor]
        if values > MAX_VALUES or len(opened) > MAX_DEPTH:
            raise InputError(
                f"{source}: a YAML file may hold at most {MAX_VALUES:,} values, counting what its aliases stand for, "
                f"nested at most {MAX_DEPTH} deep."
            )


def document_of(content: object, source: str) -> YamlNode:
    return YamlNode(source, yaml.representer.SafeRepresenter(sort_keys=False).represent_data(content))
