"""Read the tables of a PostgreSQL database, and compare a clone with the database that it was made from."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import psycopg

from seatrial.core.base import batched, digest
from seatrial.world.database.base import Delta, Table, difference, quoted

SCHEMA = Table("pg_schema", ("name", "definition"), ("name",))

READING = (
    "-c search_path=pg_catalog -c TimeZone=UTC -c DateStyle=ISO -c IntervalStyle=postgres -c bytea_output=hex "
    "-c extra_float_digits=1 -c row_security=off -c jit=off -c role=none -c idle_session_timeout=0"
)
"""The options of a session that reads rows. They override whatever the agent set for its role."""

USERS_SCHEMA = "n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'"


def not_of_an_extension(catalog: str, oid: str) -> str:
    member = f"classid = '{catalog}'::regclass AND objid = {oid} AND deptype = 'e'"
    return f"NOT EXISTS (SELECT FROM pg_depend WHERE {member})"


RELATIONS = f"pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace AND {USERS_SCHEMA}"
_TABLES = f"""
SELECT n.nspname, c.relname, c.relkind = 'p',
    ARRAY(SELECT attname::text FROM pg_attribute
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
    ARRAY(SELECT attname::text FROM pg_constraint k, unnest(k.conkey) WITH ORDINALITY u(number, place), pg_attribute
        WHERE k.conrelid = c.oid AND k.contype = 'p' AND attrelid = c.oid AND attnum = number ORDER BY place),
    c.oid, concat(c.oid, ' ', c.relnatts, ' ', c.relfilenode,
        ARRAY(SELECT pg_relation_filenode(relid) FROM pg_partition_tree(c.oid) ORDER BY 1))
FROM {RELATIONS}
WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND {not_of_an_extension("pg_class", "c.oid")}
ORDER BY 1, 2
"""


def _grants(acl: str, owner: str) -> str:
    """The rights of others than the owner, whose name differs in each run."""
    grant = "concat('GRANT ', privilege_type, ' TO ', coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))"
    return f"(SELECT string_agg({grant}, ', ' ORDER BY {grant}) FROM aclexplode({acl}) WHERE $1 AND grantee <> {owner})"


_DEFINITIONS = f"""
SELECT jsonb_build_object('name', regexp_replace(name, '^public\\.', ''), 'definition', definition)::text FROM (
    SELECT c.oid::regclass::text, concat_ws(', ', CASE
        WHEN c.relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid)
        WHEN c.relkind IN ('i', 'I') THEN pg_get_indexdef(c.oid)
        WHEN c.relkind = 'S' THEN (
            SELECT format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s', seqincrement, seqmin, seqmax, seqstart)
                || CASE WHEN seqcycle THEN ' CYCLE' ELSE '' END
            FROM pg_sequence WHERE seqrelid = c.oid)
        ELSE concat_ws(', ',
            (SELECT string_agg(concat_ws(' ', attname, format_type(atttypid, atttypmod),
                    CASE WHEN attnotnull THEN 'NOT NULL' END,
                    CASE WHEN attidentity <> '' THEN 'IDENTITY' END, {_grants("attacl", "c.relowner")},
                    'DEFAULT ' || pg_get_expr(adbin, adrelid)), ', ' ORDER BY attnum)
                FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
                WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
            (SELECT string_agg(pg_get_constraintdef(oid), ', ' ORDER BY conname) FROM pg_constraint
                WHERE conrelid = c.oid AND contype <> 'n'),
            (SELECT string_agg(concat_ws(' ', 'POLICY', polname, polcmd, polroles::regrole[],
                    pg_get_expr(polqual, polrelid), 'WITH CHECK ' || pg_get_expr(polwithcheck, polrelid)),
                    ', ' ORDER BY polname)
                FROM pg_policy WHERE polrelid = c.oid),
            CASE WHEN c.relrowsecurity THEN 'ROW LEVEL SECURITY' END)
        END,
        (SELECT string_agg(pg_get_triggerdef(oid)
                || CASE tgenabled WHEN 'D' THEN ' DISABLED' WHEN 'R' THEN ' REPLICA' ELSE '' END, ', ' ORDER BY tgname)
            FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal),
        (SELECT string_agg(pg_get_ruledef(oid) || CASE WHEN ev_enabled = 'D' THEN ' DISABLED' ELSE '' END,
                ', ' ORDER BY rulename)
            FROM pg_rewrite WHERE ev_class = c.oid AND rulename <> '_RETURN'),
        (SELECT string_agg(concat_ws(' ', 'PART OF', inhparent::regclass, pg_get_expr(c.relpartbound, c.oid)),
                ', ' ORDER BY inhseqno)
            FROM pg_inherits WHERE inhrelid = c.oid),
        array_to_string(c.reloptions, ', '),
        CASE WHEN c.relpersistence = 'u' THEN 'UNLOGGED' END,
        CASE WHEN NOT c.relispopulated THEN 'WITH NO DATA' END,
        'COMMENT ' || (SELECT string_agg(description, ', ' ORDER BY objsubid) FROM pg_description
            WHERE $1 AND objoid = c.oid AND classoid = 'pg_class'::regclass),
        {_grants("c.relacl", "c.relowner")})
    FROM {RELATIONS} WHERE {not_of_an_extension("pg_class", "c.oid")}
    UNION ALL SELECT p.oid::regprocedure::text, concat_ws(', ', coalesce(pg_get_function_sqlbody(p.oid), p.prosrc),
        CASE WHEN p.prosecdef THEN 'SECURITY DEFINER' END, array_to_string(p.proconfig, ', '),
        {_grants("coalesce(p.proacl, acldefault('f', p.proowner))", "p.proowner")})
    FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace AND {USERS_SCHEMA}
    WHERE {not_of_an_extension("pg_proc", "p.oid")}
    UNION ALL SELECT enumtypid::regtype::text, string_agg(enumlabel, ', ' ORDER BY enumsortorder)
    FROM pg_enum GROUP BY 1
    UNION ALL SELECT t.oid::regtype::text, concat_ws(', ', format_type(typbasetype, typtypmod),
        CASE WHEN typnotnull THEN 'NOT NULL' END, 'DEFAULT ' || typdefault,
        (SELECT string_agg(pg_get_constraintdef(oid), ', ' ORDER BY conname) FROM pg_constraint
            WHERE contypid = t.oid AND contype <> 'n'))
    FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace AND {USERS_SCHEMA} WHERE typtype = 'd'
    UNION ALL SELECT 'schema ' || n.nspname, concat({_grants("n.nspacl", "n.nspowner")})
    FROM pg_namespace n WHERE {USERS_SCHEMA}
    UNION ALL SELECT 'extension ' || extname, '' FROM pg_extension
    UNION ALL SELECT 'large object ' || oid, '' FROM pg_largeobject_metadata
) objects(name, definition)
"""
_PART = "(t.ctid::text::point)[0]::int8 / 4"
"""A few neighbouring pages of a table. A clone has each row on the page where its template has it."""


class Relation(NamedTuple):
    table: Table
    name: str
    """As SQL."""
    rows: str
    """The same after FROM, where it stands for the rows of its partitions, but not of tables that inherit from it."""
    oid: int
    storage: str
    """Changes if rows may have moved or lost a column though no transaction wrote them, as by VACUUM FULL."""


def relations(connection: psycopg.Connection) -> dict[str, Relation]:
    """By their names in a suite, which are `SCHEMA/TABLE` outside `public`, since a point starts a field."""
    found = {}
    for schema, table, is_partitioned, columns, key, oid, storage in connection.execute(_TABLES):
        name, in_sql = (
            table if schema == "public" else f"{schema}/{table}",
            f"{quoted(schema)}.{quoted(table)}",
        )
        rows = in_sql if is_partitioned else f"ONLY {in_sql}"
        found[name] = Relation(Table(name, tuple(columns), tuple(key)), in_sql, rows, oid, storage)
    return found


def definitions(connection: psycopg.Connection, *, in_full: bool = True) -> list[bytes]:
    """Only `in_full` do they have grants and comments, which a template lacks if it was made through a dump."""
    return sorted(text.encode() for (text,) in psycopg.RawCursor(connection).execute(_DEFINITIONS, [in_full]))


class Original:
    """A clone that nothing writes to. The template itself cannot be read while it is being cloned."""

    def __init__(self, connection: psycopg.Connection) -> None:
        self.connection = connection
        self.relations = relations(connection)
        self.definitions = definitions(connection)
        self._lock = threading.Lock()
        self._parts: dict[str, dict[int, int]] = {}
        hashed = "count(*), sum(hashtextextended(to_jsonb(t.*)::text, 0))::text"
        content = _of_each(connection, self.relations, hashed)
        self._counts = {name: count for name, (count, _) in content.items()}
        sequences = connection.execute(
            "SELECT schemaname, sequencename, last_value FROM pg_sequences ORDER BY 1, 2"
        )
        self.digest = digest([definitions(connection, in_full=False), content, sequences.fetchall()])
        self._first_transaction = next(connection.execute("SELECT pg_current_xact_id()::xid::text"))[0]

    def compare(self, clone: psycopg.Connection) -> tuple[Delta, dict[str, Relation]]:
        now = relations(clone)
        delta = {SCHEMA.name: difference(self.definitions, definitions(clone))}
        # Every write either lowers the count or leaves a row from a later transaction.
        newer = f"count(*), coalesce(bool_or(age(t.xmin) <= age('{self._first_transaction}'::xid)), false)"
        state = _of_each(clone, now, newer)
        for name in self.relations.keys() | now.keys():
            old, new = self.relations.get(name), now.get(name)
            parts, odd = None, list[str]()
            if old and new and (old.storage, old.table.columns) == (new.storage, new.table.columns):
                if state[name] == (self._counts[name], False):
                    continue
                before, after = self._parts_of(old), _parts(clone, new)
                parts = [part for part in before.keys() | after.keys() if before.get(part) != after.get(part)]
            if old and new:  # A new or dropped column changes only the rows that have a value in it.
                odd = list(set(old.table.columns) ^ set(new.table.columns))
            delta[name] = difference(_rows(self.connection, old, parts, odd), _rows(clone, new, parts, odd))
        return delta, now

    def _parts_of(self, relation: Relation) -> dict[int, int]:
        with self._lock:
            if relation.name not in self._parts:
                self._parts[relation.name] = _parts(self.connection, relation)
            return self._parts[relation.name]


def _of_each(
    connection: psycopg.Connection, tables: dict[str, Relation], totals: str
) -> dict[str, tuple[int, object]]:
    found: dict[str, tuple[int, object]] = {}
    for names in batched(tables, 100):
        query = " UNION ALL ".join(
            f"SELECT {at}, {totals} FROM {tables[name].rows} t" for at, name in enumerate(names)
        )
        found |= {names[at]: (count, other) for at, count, other in connection.execute(query)}
    return found


def _parts(connection: psycopg.Connection, relation: Relation) -> dict[int, int]:
    """Fingerprint each part by where its rows are and which transactions wrote them."""
    versions = "sum(hashtextextended(concat(t.tableoid, t.ctid, t.xmin), 0))"
    return dict(
        connection.execute(f"SELECT {_PART}, {versions} FROM {relation.rows} t GROUP BY 1").fetchall()
    )


def _rows(
    connection: psycopg.Connection, relation: Relation | None, parts: list[int] | None, odd: list[str]
) -> Iterator[bytes]:
    if relation:
        where = "" if parts is None else f" WHERE {_PART} = ANY('{{{','.join(map(str, parts))}}}'::int8[])"
        empty = (
            "ARRAY(SELECT k FROM unnest($1::text[]) k WHERE to_jsonb(t.*) -> k = 'null')"
            if odd
            else "$1::text[]"
        )
        query = f"SELECT (to_jsonb(t.*) - {empty})::text FROM {relation.rows} t{where}"
        yield from (text.encode() for (text,) in psycopg.RawCursor(connection).execute(query, [odd]))
