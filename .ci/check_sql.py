"""Installs pgfcm in a throw-away server and runs plpgsql_check on every PL/pgSQL function.

Usage: python .ci/check_sql.py BINDIR, where BINDIR has the programs of a PostgreSQL with plpgsql_check.
"""

import re
import sys

from pgfcm import lifecycle, server

# A trigger function is left out, because it can be checked only against a table.
FINDINGS = """
    SELECT p.oid::regprocedure, finding.lineno, finding.level, concat_ws(': ', finding.message, finding.detail)
    FROM (SELECT pg_proc.oid FROM pg_proc JOIN pg_language ON pg_language.oid = prolang
          WHERE pronamespace IN ('pgfcm'::regnamespace, 'pgfcm_paper'::regnamespace)
            AND lanname = 'plpgsql' AND prorettype <> 'trigger'::regtype) AS p,
         plpgsql_check_function_tb(p.oid, fatal_errors => false, extra_warnings => true) AS finding
    ORDER BY p.oid::regprocedure::text, finding.lineno"""

# What plpgsql_check says of code that is right.
HARMLESS = [
    r'cast "text" value to "[^"]+\[\]" type',  # an array that starts as '{}'
    r'cast "text" value to "refcursor" type',  # a cursor's name
    r'never read variable "(prepared|mailbox)"',  # opening the cursor reads it
    r"composite OUT variable",
    r"OUT variable .* is maybe unmodified",  # it cannot see into RETURN QUERY EXECUTE
    r'result of dynamic SQL|(record|variable) "answer"',  # nor into EXECUTE ... INTO a record
    r'unused parameter "type"',  # it only carries a polymorphic type
]


def main(bindir: str) -> int:
    with server.temporary(bindir) as running, running.connect(autocommit=True) as conn:
        conn.execute("CREATE EXTENSION plpgsql_check")
        lifecycle.install(conn)
        findings = [row for row in conn.execute(FINDINGS) if not re.search("|".join(HARMLESS), row[-1])]
    for function, line, level, message in findings:
        print(f"{function}, line {line}: {level}: {message}")
    print(f"plpgsql_check: {len(findings)} findings")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
