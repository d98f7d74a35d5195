CREATE TABLE longcall.format (version integer NOT NULL);
INSERT INTO longcall.format VALUES (0);

-- The columns before `receipts` copy the record's fields for the indexes.
CREATE TABLE longcall.tasks (
    seq bigint GENERATED ALWAYS AS IDENTITY, version bigint NOT NULL, due_at float8, ended_at float8,
    id text COLLATE "C" PRIMARY KEY, namespace text COLLATE "C" NOT NULL,
    tool text COLLATE "C" NOT NULL, state text COLLATE "C" NOT NULL, owner text COLLATE "C" NOT NULL,
    lister text COLLATE "C", lane text COLLATE "C", home text COLLATE "C" NOT NULL, worker text COLLATE "C",
    unique_key text COLLATE "C", join_key text COLLATE "C",
    receipts jsonb NOT NULL DEFAULT '{}', record bytea NOT NULL, payload bytea
) WITH (fillfactor = 85, autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX tasks_due ON longcall.tasks (namespace, home, tool, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX tasks_overdue ON longcall.tasks (namespace, due_at) WHERE due_at >= 0;
CREATE INDEX tasks_leased ON longcall.tasks (namespace, worker) WHERE worker IS NOT NULL;
CREATE INDEX tasks_live ON longcall.tasks (namespace, owner) WHERE ended_at IS NULL;
CREATE INDEX tasks_ended ON longcall.tasks (namespace, ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX tasks_lane ON longcall.tasks (namespace, lane, seq) WHERE lane IS NOT NULL AND ended_at IS NULL;
CREATE INDEX tasks_join ON longcall.tasks (namespace, join_key, seq) WHERE join_key IS NOT NULL;
CREATE UNIQUE INDEX tasks_unique ON longcall.tasks (namespace, unique_key) WHERE unique_key IS NOT NULL;

-- `seq > 0` is always true, and only searches say it. Without statistics the planner would take these for any query.
CREATE INDEX tasks_newest ON longcall.tasks (namespace, seq) WHERE seq > 0;
CREATE INDEX tasks_state ON longcall.tasks (namespace, state, seq) WHERE seq > 0;
CREATE INDEX tasks_tool ON longcall.tasks (namespace, tool, seq) WHERE seq > 0;
CREATE INDEX tasks_tool_state ON longcall.tasks (namespace, tool, state, seq) WHERE seq > 0 AND state <> 'completed';
CREATE INDEX tasks_lister ON longcall.tasks (namespace, lister, seq) WHERE seq > 0 AND lister IS NOT NULL;

CREATE TABLE longcall.journal (task bigint, position bigint, entry bytea NOT NULL, PRIMARY KEY (task, position));

CREATE TABLE longcall.workers (namespace text, id text, record bytea NOT NULL, PRIMARY KEY (namespace, id));

-- A row for each namespace. `batches` counts writes; `others_latest` is the count before `voice` became the writer.
CREATE TABLE longcall.servers (
    namespace text COLLATE "C" PRIMARY KEY, name bytea NOT NULL,
    voice text NOT NULL DEFAULT '', batches bigint NOT NULL DEFAULT 0, others_latest bigint NOT NULL DEFAULT 0
);

-- One batch of writes. Each names its record, payload and entries as [start, length] in `data`.
-- It gives a character for each: 1 if it is stored, now or by an earlier try, and else 0.
CREATE FUNCTION longcall.write(space text, writer text, speaker text, channel text, writes json, data bytea)
RETURNS text LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    w record;
    task_seq bigint;
    is_stored boolean;
    outcomes text := '';
    announcement text := speaker;
    new_record bytea;
    new_payload bytea;
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;

    -- This row's lock makes a namespace's batches take turns, as NOTIFY would at the commit anyway. So `seq` is the
    -- order of commits, which lanes rely on, and nothing deadlocks.
    UPDATE longcall.servers
    SET others_latest = CASE WHEN voice = speaker THEN others_latest ELSE batches END,
        batches = batches + 1, voice = speaker
    WHERE namespace = space;
    IF NOT FOUND THEN
        RAISE 'longcall.servers has lost its row for this server, which must be started again';
    END IF;

    FOR w IN SELECT * FROM json_to_recordset(writes) AS (
        id text, expected bigint, version bigint, receipt bigint, due_at float8, ended_at float8,
        tool text, state text, owner text, lister text, lane text, home text, worker text,
        unique_key text, join_key text, pieces integer[], has_payload boolean, first_entry bigint
    ) LOOP
        new_record := substr(data, w.pieces[1][1], w.pieces[1][2]);
        new_payload := CASE WHEN w.has_payload THEN substr(data, w.pieces[2][1], w.pieces[2][2]) END;

        -- `namespace || ''` leaves the planner only the primary key.
        IF w.expected > 0 THEN
            UPDATE longcall.tasks
            SET version = w.version, due_at = w.due_at, ended_at = w.ended_at, state = w.state, home = w.home,
                worker = w.worker, unique_key = w.unique_key, join_key = w.join_key, record = new_record,
                payload = coalesce(new_payload, payload), receipts = receipts || jsonb_build_object(writer, w.receipt)
            WHERE id = w.id AND version = w.expected AND namespace || '' = space
            RETURNING seq INTO task_seq;
        ELSE
            INSERT INTO longcall.tasks (
                version, due_at, ended_at, id, namespace, tool, state, owner, lister, lane, home, worker,
                unique_key, join_key, record, payload
            ) VALUES (
                w.version, w.due_at, w.ended_at, w.id, space, w.tool, w.state, w.owner, w.lister, w.lane, w.home,
                w.worker, w.unique_key, w.join_key, new_record, new_payload
            ) ON CONFLICT DO NOTHING RETURNING seq INTO task_seq;
        END IF;

        is_stored := FOUND;
        IF is_stored THEN
            announcement := announcement || ' ' || w.id;
            FOR piece IN 3 .. array_length(w.pieces, 1) LOOP
                INSERT INTO longcall.journal
                VALUES (task_seq, w.first_entry + piece - 3, substr(data, w.pieces[piece][1], w.pieces[piece][2]));
            END LOOP;
        ELSE
            is_stored := EXISTS (
                SELECT FROM longcall.tasks
                WHERE id = w.id AND (w.expected = 0 OR (receipts ->> writer)::bigint = w.receipt)
            );
        END IF;
        outcomes := outcomes || is_stored::integer;
    END LOOP;

    PERFORM pg_notify(channel, announcement);
    RETURN outcomes;
END $$;
