"""Each check finds the fault that it is for, in a small tree that has no other."""

import tempfile
import unittest
from pathlib import Path

from check import faults_of


def function(name: str, body: str = "") -> str:
    return f"/* Do it. */\nvoid\n{name}(void)\n{{\n\t{body}\n}}\n"


SOUND = {
    "layers": "# From the bottom\nlow\nlake mirror\nhigh\n",
    "low/10_tables.sql": "-- Only this file writes repcoord.t\n"
    "CREATE TABLE repcoord.t (a int, b numeric(1, 0), UNIQUE (a));",
    "low/20_calls.sql": "CREATE FUNCTION repcoord.f(x int, OUT y int) LANGUAGE sql "
    "AS $$ TABLE repcoord.t $$;",
    "low/one.c": function("rc_one", 'errhint("Call repcoord.g() first."); /* repcoord.g() */'),
    "low/two.c": "int rc_count = 0;\n\n" + function("rc_two", "rc_one();"),
    "lake/lake.c": function("rc_lake"),
    "high/10_calls.sql": "CREATE FUNCTION repcoord.g() RETURNS int LANGUAGE sql "
    "AS $$ SELECT repcoord.f(1) $$;",
    "high/top.h": "extern void rc_top(void);",
    "high/top.c": function("rc_top", "rc_two();\n#ifdef RC_WITH_MIRROR\nrc_lake();\n#endif")
    + "/* The columns of repcoord.t. */\nenum\n{\n\tT_A,\n\tT_B,\n\tT_NATTS,\n};",
}

# A file, what is added to it, and what must be found.
FAULTS = [
    ("low/one.c", '#include "high/top.h"', "high/top.h points up"),
    ("low/one.c", "#include <high/top.h>", "high/top.h points up"),
    ("low/one.c", '#include "../high/top.h"', "high/top.h points up"),
    ("low/one.c", 'run("call repcoord.g()");', "repcoord.g points up"),
    ("low/20_calls.sql", "SELECT 'repcoord.g()'::regprocedure;", "repcoord.g points up"),
    ("low/20_calls.sql", "SELECT to_regproc('repcoord.g');", "repcoord.g points up"),
    ("low/two.c", function("rc_more", "rc_lake();"), "rc_lake points up"),
    ("low/one.c", 'run("SELECT "\n"repcoord.g()");', "repcoord.g points up"),
    ("low/20_calls.sql", "SELECT repcoord.g();", "repcoord.g points up"),
    ("low/20_calls.sql", "SELECT run('SELECT '\n'repcoord.g(''x'')');", "repcoord.g points up"),
    ("low/20_calls.sql", "AS 'MODULE_PATHNAME', 'rc_top';", "rc_top points up"),
    ("low/10_tables.sql", "SELECT repcoord.f(1);", "repcoord.f points up"),
    ("high/top.c", function("rc_more", "rc_lake();"), "missing from a build without the mirror"),
    ("low/one.c", function("rc_more", "rc_two();"), "a circle of files"),
    ("low/one.c", function("rc_more", "rc_count++;"), "a circle of files"),
    ("stray/one.c", "", "not in src/layers"),
    ("high/top.c", 'run("SELECT repcoord.h()");', "repcoord.h is not defined"),
    ("high/top.c", 'rc_access_begin("u");', "repcoord.u is not defined"),
    ("high/10_calls.sql", "RAISE 'Call repcoord.h().';", "repcoord.h is not defined"),
    ("high/10_calls.sql", "-- See low/three.c.", "there is no file low/three.c"),
    ("low/20_calls.sql", "SELECT raise_event('gone');", "event gone has no handler"),
    ("high/10_calls.sql", "CREATE FUNCTION repcoord.on_gone_in_high();", "does not name an event"),
    ("high/top.c", 'run("UPDATE repcoord.t SET a = 1");', "it writes repcoord.t"),
    (
        "low/one.c",
        "/* The columns of repcoord.t. */\nenum\n{\n\tT_B,\n\tT_A,\n};",
        "are T_A, T_B, T_NATTS",
    ),
    (
        "low/one.c",
        "/* The columns of repcoord.t. */\nenum\n{\n\tT_A,\n\tT_NATTS,\n};",
        "are T_A, T_B, T_NATTS",
    ),
    ("low/one.c", "/* The columns of repcoord.f(). */\nenum\n{\n\tF_X,\n};", "are F_Y, F_NATTS"),
    ("low/one.c", "\nvoid\nrc_bare(void)\n{\n}", "rc_bare() has no comment"),
]


def faults_in(files: dict[str, str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(text)
        return "\n".join(faults_of(Path(folder)))


class Checks(unittest.TestCase):
    def test_sound_tree(self) -> None:
        self.assertEqual(faults_in(SOUND), "")

    def test_faults(self) -> None:
        for name, addition, expected in FAULTS:
            with self.subTest(addition):
                self.assertIn(
                    expected, faults_in({**SOUND, name: f"{SOUND.get(name, '')}\n{addition}\n"})
                )


if __name__ == "__main__":
    unittest.main()
