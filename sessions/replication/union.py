"""The union of two catalogues' rows. The other catalogue is attached as `theirs`."""

from collections import defaultdict

from sessions.storage import facts
from sessions.storage.catalogue import ANY_OF, REVISION, Db, fetch_column, fetch_scalar, to_json
from sessions.storage.derived_tables import (
    IN_USE,
    hold_shots,
    invalidate_checks,
    refresh_shots,
    refresh_subjects,
    refresh_visits,
    resolve_subject_id,
)
from sessions.storage.redaction import REDACTION_MARKER

# The derived columns of a new shot are valid here too, unless we have facts on it or on a join.
_UNDERIVED_SHOTS_QUERY = f"""
SELECT uuid FROM theirs.shots WHERE uuid {ANY_OF} AND (
    EXISTS (SELECT 1 FROM main.facts WHERE kind = 'shot' AND key = uuid)
    OR subject IN (
        SELECT person FROM theirs.subjects WHERE person != id
        UNION SELECT key FROM main.facts WHERE kind = 'subject' AND field = 'joined'
    )
)
"""
# Reprocessing may change how a thermal file is decoded, and the newer analysis depends on that.
_DECODING_UPDATE = """
UPDATE details AS ours SET
    images = json_set(ours.images, '$.thermal', json_extract(later.images, '$.thermal')),
    capture = json_set(ours.capture, '$.frames', json_extract(later.capture, '$.frames'))
FROM theirs.details AS later
WHERE later.shot = ours.shot AND later.analysed_at > coalesce(ours.analysed_at, '')
    AND json_extract(later.images, '$.thermal.sha256', '$.thermal.path')
        = json_extract(ours.images, '$.thermal.sha256', '$.thermal.path')
    AND json_type(later.images, '$.thermal') NOT NULL
"""
_MATCHABLE_QUERY = """
SELECT id FROM {}.subjects WHERE instr(scopes, 'matching') AND NOT doubtful AND NOT quarantined
"""
# An alarm whose checks were invalidated may have named anyone.
_UNREPEATABLE_ALARMS_QUERY = f"""
WITH lost AS ({_MATCHABLE_QUERY.format("theirs")} EXCEPT {_MATCHABLE_QUERY.format("main")})
SELECT uuid FROM theirs.shots AS other JOIN main.shots AS own USING (uuid, subject)
WHERE other.alarm AND NOT other.settled AND NOT own.settled AND EXISTS (SELECT 1 FROM lost)
    AND (other.stale OR uuid IN (SELECT shot FROM theirs.mentions WHERE mentions.other IN lost))
"""
_DIFFERING_KEYS_QUERY = """
SELECT kind, key FROM theirs.{0} AS other LEFT JOIN main.{0} AS own USING (kind, key, field, id)
WHERE own.id IS NULL OR (other.value IS NULL AND own.value NOT NULL)
"""


def count_updates(db: Db) -> int:
    """Return how many of our subjects and shots have a fact that `theirs` adds or retires."""
    keys = " UNION ".join(_DIFFERING_KEYS_QUERY.format(table) for table in ("facts", "names"))
    return int(
        fetch_scalar(
            db,
            f"SELECT count(*) FROM ({keys}) WHERE kind = 'subject' AND key IN "
            "(SELECT id FROM main.subjects) OR kind = 'shot' AND key IN "
            "(SELECT uuid FROM main.shots INTERSECT SELECT uuid FROM theirs.shots)",
        )
    )


def merge_catalogues(db: Db, new_shots: set[str], *, restoring: bool) -> None:
    """Add the facts, logs and `new_shots` of `theirs`, and update the derived tables.

    Tombstones are left to the caller. With `restoring`, shots and calibrations stay local.
    """
    new = to_json(new_shots)
    underived = fetch_column(db, _UNDERIVED_SHOTS_QUERY, new)
    _merge_logs(db, restoring=restoring)  # first: a subject's row depends on its enrolment events
    changed = _merge_facts(db)
    query = f"SELECT uuid FROM shots WHERE uuid {ANY_OF}"
    edited = fetch_column(db, query, to_json(changed["shot"]))
    refresh_subjects(db, changed["subject"])

    db.execute(_build_copy_statement(db, "shots", f"uuid {ANY_OF}"), (new,))
    db.execute(_build_copy_statement(db, "details", f"shot {ANY_OF}"), (new,))
    db.execute(
        f"UPDATE shots SET revision = {REVISION}, local = local AND ?, unsure = 0 "
        f"WHERE uuid {ANY_OF}",
        (restoring, new),
    )
    db.execute(_DECODING_UPDATE)
    reanalysed = fetch_column(
        db,
        "UPDATE details AS ours SET analysis = later.analysis, analysed_at = later.analysed_at "
        "FROM theirs.details AS later WHERE later.shot = ours.shot "
        "AND later.analysed_at > coalesce(ours.analysed_at, '') RETURNING shot",
    )
    affected = (to_json({*new_shots, *edited, *reanalysed}),)
    visits_query = f"SELECT DISTINCT subject, week FROM shots WHERE uuid {ANY_OF}"
    visits = set(db.execute(visits_query, affected))
    refresh_shots(db, {*underived, *edited, *reanalysed})
    # Their checks were made against their gallery, so they are recomputed and not copied.
    db.execute(
        f"UPDATE shots SET stale = 1 WHERE uuid {ANY_OF} AND {IN_USE} AND uuid IN "
        "(SELECT shot FROM theirs.checks UNION ALL SELECT uuid FROM theirs.shots WHERE stale)",
        affected,
    )
    # A new check would clear an alarm that names a subject who is not in the merged gallery.
    hold_shots(db, fetch_column(db, _UNREPEATABLE_ALARMS_QUERY))
    visits |= set(db.execute(visits_query, affected))
    annotated = map(facts.split_visit_key, changed["visit"])
    refresh_visits(db, [*visits, *((resolve_subject_id(db, key), week) for key, week in annotated)])
    if visits:
        invalidate_checks(db, [subject for subject, _ in visits])


def _build_copy_statement(db: Db, table: str, condition: str = "1") -> str:
    columns = ", ".join(fetch_column(db, "SELECT name FROM pragma_table_info(?, 'main')", table))
    return (
        f"INSERT INTO main.{table} ({columns}) "
        f"SELECT {columns} FROM theirs.{table} WHERE {condition}"
    )


def _build_redaction_clause(*columns: str) -> str:
    """Return an upsert clause by which the retired or more redacted copy of each value wins."""
    marker_length = f"length({{0}}) - length(replace({{0}}, '{REDACTION_MARKER}', ''))"
    return " ON CONFLICT DO UPDATE SET " + ", ".join(
        f"{name} = iif(excluded.{name} IS NULL OR {marker_length.format('excluded.' + name)} > "
        f"{marker_length.format(name)}, excluded.{name}, {name})"
        for name in columns
    )


def _merge_facts(db: Db) -> dict[str, set[str]]:
    """Merge `facts` and `names`, and return the keys that changed, by kind."""
    changed: dict[str, set[str]] = defaultdict(set)
    for table in ("facts", "names"):
        statement = _build_copy_statement(db, table) + _build_redaction_clause("value")
        for kind, key in db.execute(
            f"{statement} WHERE value NOT NULL AND value IS NOT excluded.value RETURNING kind, key"
        ).fetchall():
            changed[kind].add(key)
    return changed


def _merge_logs(db: Db, *, restoring: bool) -> None:
    for table, text_columns in (
        ("audit", ("operator", "detail", "reason")),
        ("exports", ("operator", "path", "recipient")),
    ):
        db.execute(_build_copy_statement(db, table) + _build_redaction_clause(*text_columns))
    columns = "id, created_at, operator, data, override"
    db.execute(
        f"INSERT OR IGNORE INTO calibrations ({columns}, local) "
        f"SELECT {columns}, local AND ? FROM theirs.calibrations ORDER BY serial",
        (restoring,),
    )
    if restoring:
        db.execute(_build_copy_statement(db, "subject_numbers") + " ON CONFLICT DO NOTHING")
