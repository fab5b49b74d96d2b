"""Checks what holds across the files of src/.  Prints each fault, and fails if there is one."""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from tree import SQL_NAME, Source, Tree


def check_directions(tree: Tree) -> Iterator[str]:
    """Uses point down: to a lower layer or, from SQL to SQL, to an earlier part of the script."""
    for source in tree.sources:
        if not tree.layer_of(source.path):
            yield f"{source.path}: its folder is not in src/layers"
    ranks = {layer: rank for rank, layer in enumerate(["", *tree.layers])}

    for source in tree.sources:
        layer = tree.layer_of(source.path)
        bare = Source(
            source.path, re.sub(r"#ifdef RC_WITH_MIRROR.*?#endif", "", source.text, flags=re.S)
        )

        for name, used in tree.uses(source):
            rise = ranks[tree.layer_of(used.path)] - ranks[layer]
            is_later = (
                source.is_sql and used.is_sql and Path(used.path).name > Path(source.path).name
            )
            if rise > 0 or (rise == 0 and is_later):
                yield f"{source.path}: {name} points up, to {used.path}"
        for name, used in tree.uses(bare):
            if (
                tree.layer_of(used.path) in tree.optional
                and layer not in tree.optional
                and name != used.path
            ):
                yield f"{source.path}: {name} is missing from a build without the mirror"


def check_circles(tree: Tree) -> Iterator[str]:
    graph: dict[str, set[str]] = {source.unit: set() for source in tree.sources}

    for source in tree.sources:
        graph[source.unit] |= {used.unit for _, used in tree.uses(source)} - {source.unit}
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            circle = error.args[1][::-1]
            graph.update({unit: set() for unit in circle})
            yield f"a circle of files: {' -> '.join(circle)}"


def check_names(tree: Tree) -> Iterator[str]:
    """Each name leads somewhere, in messages too, and so does each path."""
    paths = {source.path for source in tree.sources}
    texts = "".join(source.text for source in tree.sources)
    known = {*tree.homes, *re.findall(r'(?:define_int|DefineCustom\w+)\("(repcoord\.\w+)"', texts)}

    for source in tree.sources:
        sentences = "\n".join(
            message for message in source.messages if source.is_sql or " " in message
        )
        mentioned = {f"repcoord.{name}" for name in SQL_NAME.findall(sentences)}
        for name in sorted({*source.references(), *mentioned} - known):
            yield f"{source.path}: {name} is not defined"
        for path in re.findall(r"\b\w+(?:/\w+)+\.(?:c|sql)\b", source.text):
            if path.removeprefix("src/") not in paths:
                yield f"{source.path}: there is no file {path}"


def check_events(tree: Tree) -> Iterator[str]:
    """Each event has a handler, and each handler an event.  See base/70_events.sql."""
    raised = {
        event: source
        for source in tree.sources
        for event in re.findall(r"raise_event\('(\w+)'", source.text)
    }
    handled = set()

    for name, source in tree.homes.items():
        if handler := re.fullmatch(r"repcoord\.on_(\w+)_in_(\w+)", name):
            handled.add(handler[1])
            if handler[1] not in raised or handler[2] != tree.layer_of(source.path):
                yield f"{source.path}: {name} does not name an event and its own layer"
    for event in raised.keys() - handled:
        yield f"{raised[event].path}: event {event} has no handler"


def check_owners(tree: Tree) -> Iterator[str]:
    """A file can claim a table with the words: Only this file writes repcoord.NAME"""
    for owner in tree.sources:
        for table in re.findall(r"Only this file writes (repcoord\.\w+)", owner.text):
            for source in tree.sources:
                if source is not owner and re.search(
                    rf"(INSERT INTO|UPDATE|DELETE FROM)\s+{table}\b", source.sql
                ):
                    yield f"{source.path}: it writes {table}, which belongs to {owner.path}"


def list_items(text: str) -> list[str]:
    """The items of the list in the text's first parentheses."""
    items, depth = [""], 0

    for char in text[text.index("(") :]:
        depth += (char == "(") - (char == ")")
        if depth == 0:
            break
        if depth == 1 and char == ",":
            items.append("")
        elif depth > 1 or char != "(":
            items[-1] += char
    return [item.strip() for item in items]


def columns_of(source: Source, name: str) -> list[str]:
    """The columns of a table, or those that a function returns."""
    found = re.search(
        rf"^CREATE (TABLE|FUNCTION) {name}\b(.*?)(;|\bLANGUAGE\b)", source.code, re.M | re.S
    )

    if found is None:
        return []
    if found[1] == "FUNCTION" and "RETURNS TABLE" not in found[2]:
        return [
            item.split()[1] for item in list_items(found[2]) if item.startswith(("OUT ", "INOUT "))
        ]
    names = [item.split()[0] for item in list_items(found[2].split("RETURNS TABLE")[-1])]
    return [name for name in names if not name.isupper()]


def check_columns(tree: Tree) -> Iterator[str]:
    """An enum of positions has the columns' names in order: all of them, if it ends in NATTS."""
    enum = re.compile(r"columns of (repcoord\.\w+)[^/]*\*/\nenum\n\{(.*?)\};", re.S)

    for source in tree.sources:
        for name, body in enum.findall(source.text):
            members = re.findall(r"^\t(\w+)", body, re.M)
            columns = [*(columns_of(tree.homes[name], name) if name in tree.homes else []), "natts"]
            wanted = [f"{members[0].split('_')[0]}_{column.upper()}" for column in columns]
            if members != wanted[: len(members)] or "=" in body:
                yield f"{source.path}: the columns of {name} are {', '.join(wanted)}"


def check_comments(tree: Tree) -> Iterator[str]:
    """A comment precedes each function that C exports."""
    for source in tree.sources:
        for name in source.functions():
            if not re.search(rf"\*/\n.*\n{name}\(", source.text):
                yield f"{source.path}: {name}() has no comment"


CHECKS = (
    check_directions,
    check_circles,
    check_names,
    check_events,
    check_owners,
    check_columns,
    check_comments,
)


def faults_of(src: Path) -> list[str]:
    tree = Tree(src)
    return [fault for check in CHECKS for fault in check(tree)]


if __name__ == "__main__":
    sys.exit("\n".join(faults_of(Path(sys.argv[1]))) or None)
