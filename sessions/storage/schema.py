"""The catalogue's tables, and the migrations between its formats.

There are three kinds of table. Append-only tables merge by union. `facts` and `names` hold all
mutable values (see facts.py). The rest are derived from those for speed (see derived_tables.py),
or are local to one station. A new catalogue is `FORMAT_1` with every migration applied.
"""

APPLICATION_ID = 0x46414345  # "FACE"

_FACT_COLUMNS = """(
    kind TEXT NOT NULL, key TEXT NOT NULL, field TEXT NOT NULL, id TEXT NOT NULL,
    value TEXT,  -- JSON; NULL once a later value replaced it
    PRIMARY KEY (kind, key, field, id)
) WITHOUT ROWID"""

FORMAT_1 = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = 1;

CREATE TABLE state (
    study TEXT NOT NULL,
    backup_of TEXT,                         -- the study's folder, if this is a backup
    revision INTEGER NOT NULL DEFAULT 0,    -- counts writes
    corrected INTEGER NOT NULL DEFAULT 0,   -- the revision that last voided checks
    erased INTEGER NOT NULL DEFAULT 0,      -- the revision that last took someone out of matching
    cleaned INTEGER NOT NULL DEFAULT 0      -- `erased`, once files, caches and the log followed
);

CREATE TABLE facts {_FACT_COLUMNS};
CREATE TABLE names {_FACT_COLUMNS};

CREATE TABLE subjects (
    id TEXT PRIMARY KEY,
    folded TEXT NOT NULL,
    person TEXT NOT NULL,                   -- the id that it was joined into, or its own
    scopes TEXT NOT NULL DEFAULT '',
    form_version TEXT NOT NULL DEFAULT '',
    signed_on TEXT,
    retain_until TEXT,
    covariates TEXT NOT NULL DEFAULT '{{}}',
    doubtful INTEGER NOT NULL DEFAULT 0     -- stations disagree on who has this id
) WITHOUT ROWID;
CREATE INDEX subjects_by_folded ON subjects (folded);
CREATE INDEX subjects_by_person ON subjects (person);

CREATE TABLE visits (
    subject TEXT NOT NULL, week INTEGER NOT NULL, uuid TEXT NOT NULL,
    arrived_at TEXT, confirmed_at TEXT, confirmed_by TEXT NOT NULL,
    disputed INTEGER NOT NULL, settled INTEGER NOT NULL, conditions TEXT NOT NULL,
    shots INTEGER NOT NULL, accepted INTEGER NOT NULL, pending INTEGER NOT NULL,
    refused INTEGER NOT NULL, overrides INTEGER NOT NULL, unsure INTEGER NOT NULL,
    stale INTEGER NOT NULL,
    PRIMARY KEY (subject, week)
) WITHOUT ROWID;
CREATE INDEX visits_by_week ON visits (week);

CREATE TABLE shots (
    uuid TEXT PRIMARY KEY,
    condition TEXT NOT NULL,
    position INTEGER NOT NULL,              -- order within the visit, which no clock can upset
    taken_at TEXT,
    simulated INTEGER NOT NULL,
    imported INTEGER NOT NULL,
    local INTEGER NOT NULL,                 -- captured on this station
    -- A view of its facts.
    subject TEXT NOT NULL, week INTEGER NOT NULL, status TEXT NOT NULL, tags TEXT NOT NULL,
    override TEXT NOT NULL DEFAULT '',
    corrected TEXT,
    settled INTEGER NOT NULL DEFAULT 0,
    doubtful INTEGER NOT NULL DEFAULT 0,    -- stations disagree on its label
    -- A view of its checks. An alarm outlives voided checks, until they are made again.
    alarm INTEGER NOT NULL DEFAULT 0,
    unsure INTEGER NOT NULL DEFAULT 0,
    stale INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL
);
CREATE INDEX shots_by_visit ON shots (subject, week, position, taken_at, uuid);
CREATE INDEX shots_by_revision ON shots (revision);
CREATE INDEX local_shots ON shots (local) WHERE local = 1;
CREATE INDEX pending_shots ON shots (subject, week, position, taken_at, uuid)
    WHERE status = 'pending';
CREATE INDEX stale_shots ON shots (subject, week, position) WHERE stale;

CREATE TABLE details (
    shot TEXT PRIMARY KEY REFERENCES shots ON DELETE CASCADE,
    images TEXT NOT NULL, capture TEXT NOT NULL, analysed_at TEXT, analysis TEXT
);
CREATE TABLE checks (
    shot TEXT PRIMARY KEY REFERENCES shots ON DELETE CASCADE, results TEXT NOT NULL
);
CREATE TABLE mentions (
    shot TEXT NOT NULL REFERENCES checks ON DELETE CASCADE, other TEXT NOT NULL,
    PRIMARY KEY (shot, other)
) WITHOUT ROWID;
CREATE INDEX mentions_by_other ON mentions (other);

CREATE TABLE calibrations (
    serial INTEGER PRIMARY KEY,             -- the order of making, which no clock can upset
    id TEXT NOT NULL UNIQUE, created_at TEXT NOT NULL, operator TEXT NOT NULL, data TEXT NOT NULL,
    override TEXT NOT NULL, local INTEGER NOT NULL
);
CREATE TABLE audit (
    uuid TEXT PRIMARY KEY, at TEXT NOT NULL, operator TEXT NOT NULL, action TEXT NOT NULL,
    subject TEXT, other TEXT, week INTEGER, shot TEXT, detail TEXT NOT NULL, reason TEXT NOT NULL
);
CREATE INDEX audit_by_subject ON audit (subject);
CREATE TABLE exports (
    uuid TEXT PRIMARY KEY, at TEXT NOT NULL, operator TEXT NOT NULL, path TEXT NOT NULL,
    format TEXT NOT NULL, internal INTEGER NOT NULL, count INTEGER NOT NULL, shots TEXT NOT NULL
);

-- All that is kept of an erased person.
CREATE TABLE withdrawals (id TEXT PRIMARY KEY, folded TEXT NOT NULL, at TEXT NOT NULL);
CREATE INDEX withdrawals_by_folded ON withdrawals (folded);
CREATE TABLE erased (mark TEXT PRIMARY KEY) WITHOUT ROWID;  -- shots' UUIDs, and image marks

CREATE TABLE backups (
    id TEXT NOT NULL,                       -- disks that take turns may share a path
    path TEXT NOT NULL,
    at TEXT,                                -- when one last finished
    erased INTEGER NOT NULL,                -- the `state.erased` that it has caught up with
    PRIMARY KEY (id, path)
);
"""

_ENROLMENTS = "SELECT uuid FROM audit WHERE subject = key AND action = 'enrol' ORDER BY uuid"

_FORMAT_2 = (
    "ALTER TABLE subjects ADD COLUMN quarantined INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE subjects ADD COLUMN slot TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE visits ADD COLUMN note TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE visits ADD COLUMN covariates TEXT NOT NULL DEFAULT '{}'",
    # The enrolment UUIDs of the subject when the shot was saved, separated by spaces.
    "ALTER TABLE shots ADD COLUMN enrolments TEXT NOT NULL DEFAULT ''",
    # The ids of subjects whose data, other than images, is in the export.
    "ALTER TABLE exports ADD COLUMN subjects TEXT NOT NULL DEFAULT '[]'",
    "ALTER TABLE exports ADD COLUMN recipient TEXT NOT NULL DEFAULT ''",
    # The shot UUIDs under each id that the recipient knows.
    "ALTER TABLE exports ADD COLUMN pseudonyms TEXT NOT NULL DEFAULT '{}'",
    "CREATE TABLE withdrawal_evidence (subject TEXT NOT NULL, at TEXT NOT NULL, "
    "mark TEXT NOT NULL, PRIMARY KEY (subject, at, mark)) WITHOUT ROWID",
    # Local: the backup that received each shot last.
    "CREATE TABLE backed_up_shots (shot TEXT PRIMARY KEY REFERENCES shots ON DELETE CASCADE, "
    "backup TEXT NOT NULL) WITHOUT ROWID",
    # Local: the numbers that export formats give to subjects. They are never reused.
    "CREATE TABLE subject_numbers (namespace TEXT NOT NULL, subject TEXT NOT NULL, "
    "number INTEGER NOT NULL, PRIMARY KEY (namespace, subject)) WITHOUT ROWID",
    "CREATE INDEX audit_by_action ON audit (action, subject)",
    "CREATE INDEX held_facts ON facts (key) WHERE field = 'held'",
    "CREATE INDEX absence_facts ON facts (key) WHERE field = 'absence'",
    "CREATE INDEX misdated_facts ON facts (key) WHERE field = 'misdated'",
    "UPDATE shots SET enrolments = enrolled.uuids FROM (SELECT subject, group_concat(uuid, ' ') "
    "AS uuids FROM audit WHERE action = 'enrol' GROUP BY subject) AS enrolled "
    "WHERE enrolled.subject = shots.subject",
    # The id is derived from the value, so that every station's migration writes the same row.
    "INSERT INTO names (kind, key, field, id, value) SELECT kind, key, 'name_history', "
    f"id || (SELECT coalesce(group_concat(substr(uuid, 1, 8)), '') FROM ({_ENROLMENTS})), "
    f"json_array(json(value), json((SELECT json_group_array(uuid) FROM ({_ENROLMENTS})))) "
    "FROM names WHERE value != '\"\"' AND json_valid(value)",
    # Format 1 kept only the time of each backup, so a shot counts if it was here by then.
    "INSERT INTO backed_up_shots (shot, backup) SELECT uuid, latest.id FROM shots, "
    "(SELECT id, at FROM backups WHERE at NOT NULL ORDER BY at DESC LIMIT 1) AS latest "
    "WHERE iif(local, taken_at <= latest.at AND NOT EXISTS (SELECT 1 FROM audit WHERE action = "
    "'confirm' AND subject = shots.subject AND week = shots.week AND at > latest.at), NOT EXISTS "
    "(SELECT 1 FROM audit WHERE action IN ('import', 'merge') AND at > latest.at))",
    # Format 1 did not carry a revoked `sharing` scope to backups.
    "UPDATE backups SET erased = -1 "
    "WHERE at < (SELECT max(audit.at) FROM audit WHERE action IN ('consent', 'join'))",
)

MIGRATIONS: tuple[tuple[str, ...], ...] = (_FORMAT_2,)
"""The statements that take format 1 to 2, then 2 to 3, and so on. `FORMAT_1` never changes."""


def get_current_format() -> int:
    """Return the format number that this version writes."""
    return 1 + len(MIGRATIONS)
