-- Sets `leine.known` to the objects that an inquiry may speak of, and returns those keys of $4 that it lacks.
-- $1 and $2 are the schemas and names of the granted tables, and $3 has the keys of protected columns.
--
-- A key starts with its kind: b database, d hidden default, g trigger, k constraint, n schema, p function,
-- r relation, s setting, t type, u owner, v view whose text may be shown.
WITH RECURSIVE listed AS (
  SELECT c.oid, relkind, concat('d', nspname, '.', relname, '.') AS prefix FROM unnest($1::name[], $2::name[]) AS given (schema, name)
  JOIN pg_namespace n ON nspname = schema JOIN pg_class c ON relname = name AND relnamespace = n.oid
),
protected AS (
  SELECT attrelid, attnum FROM listed JOIN pg_attribute ON attrelid = oid WHERE prefix || attname IN (SELECT unnest($3::text[]))
),
-- The size of a partition counts the values that its bounds admit.
telling (id, is_part) AS (
  SELECT partrelid, false FROM pg_partitioned_table JOIN protected ON attrelid = partrelid AND partattrs::int2[] && ARRAY[attnum, 0]::int2[]
  UNION SELECT inhrelid, true FROM telling JOIN pg_inherits ON inhparent = id
),
granted AS (SELECT * FROM listed WHERE oid NOT IN (SELECT id FROM telling WHERE is_part)),
relations (id) AS (
  SELECT oid FROM granted
  UNION SELECT indexrelid FROM pg_index JOIN granted ON oid = indrelid
  UNION SELECT s.oid FROM pg_depend JOIN granted g ON g.oid = refobjid JOIN pg_class s ON s.oid = objid AND s.relkind = 'S'
  WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND (refobjid, refobjsubid) NOT IN (TABLE protected)
  UNION SELECT unnest(ARRAY[indrelid, indexrelid]) FROM pg_class JOIN granted USING (oid) JOIN pg_index ON indrelid = reltoastrelid
),
types (id) AS (
  SELECT oid FROM pg_type WHERE oid < 10000 AND typrelid = 0
  UNION SELECT atttypid FROM pg_attribute JOIN granted ON oid = attrelid
  UNION SELECT reltype FROM pg_class JOIN granted USING (oid)
  UNION SELECT unnest(ARRAY[typbasetype, typelem]) FROM types JOIN pg_type ON oid = id
),
named (kind, id, schema, name, is_visible) AS (
  SELECT 'r', oid, relnamespace, relname, pg_table_is_visible(oid) FROM pg_class JOIN relations ON id = oid
  UNION ALL SELECT 'v', c.oid, relnamespace, relname, pg_table_is_visible(c.oid) FROM pg_class c JOIN granted USING (oid, relkind)
  WHERE relkind IN ('v', 'm') AND NOT EXISTS (
    SELECT FROM pg_rewrite r JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
    LEFT JOIN pg_type t ON refclassid = 'pg_type'::regclass AND t.oid IN (refobjid, (SELECT typelem FROM pg_type WHERE oid = refobjid))
    WHERE ev_class = c.oid AND CASE refclassid WHEN 'pg_class'::regclass THEN refobjid ELSE nullif(typrelid, 0) END NOT IN (SELECT id FROM relations))
  UNION ALL SELECT 't', oid, typnamespace, typname, pg_type_is_visible(oid) FROM pg_type JOIN types ON id = oid
),
triggers AS (SELECT t.* FROM pg_trigger t JOIN granted g ON g.oid = tgrelid WHERE NOT tgisinternal AND tgconstrrelid = 0),
entries (key, value) AS (
  SELECT kind || spelling, id::text FROM named JOIN pg_namespace n ON n.oid = schema, unnest(ARRAY[
    id::text, format('%I.%I', nspname, name), format('"%s"."%s"', replace(nspname, '"', '""'), replace(name, '"', '""')),
    CASE WHEN (nspname || '_' || name) ~ '^[a-z_][a-z0-9_]*$' THEN nspname || '.' || name END,
    format('%I."%s"', nspname, name), format('"%s".%I', nspname, name),
    CASE WHEN is_visible THEN quote_ident(name) END,
    CASE WHEN is_visible THEN format('"%s"', replace(name, '"', '""')) END,
    CASE WHEN is_visible AND name ~ '^[a-z_][a-z0-9_]*$' THEN name::text END,
    CASE kind WHEN 't' THEN format_type(id, NULL) END]) spelling
  UNION ALL SELECT 'n' || spelling, n.oid::text FROM pg_namespace n, unnest(ARRAY[oid::text, quote_ident(nspname), format('"%s"', nspname)]) spelling
  WHERE oid IN (SELECT schema FROM named) OR nspname = current_schema()
  UNION ALL SELECT 'k' || spelling, k.oid::text FROM pg_constraint k JOIN granted g ON g.oid = conrelid JOIN pg_namespace n ON n.oid = connamespace,
    unnest(ARRAY[k.oid::text, format('%I.%I', nspname, conname)]) spelling
  WHERE confrelid = 0 OR confrelid IN (SELECT oid FROM granted)
  -- The arguments of a trigger may be credentials.
  UNION ALL SELECT 'g' || oid, oid::text FROM triggers WHERE tgnargs = 0
  UNION ALL SELECT 'p' || tgfoid, tgfoid::text FROM triggers
  UNION ALL SELECT 'b' || spelling, oid::text FROM pg_database, unnest(ARRAY[oid::text, datname::text]) spelling WHERE datname = current_database()
  UNION ALL SELECT 't' || name, name::regtype::oid::text FROM unnest(ARRAY['decimal', 'float', 'int', 'int[]', 'varchar[]']) name
  UNION ALL SELECT 'k' || oid, oid::text FROM pg_constraint JOIN types ON id = contypid WHERE id <> 0
  UNION ALL SELECT 'u' || owner, owner::text FROM (
    SELECT relowner FROM pg_class JOIN granted USING (oid) UNION SELECT nspowner FROM pg_namespace WHERE oid IN (SELECT schema FROM named)
    UNION SELECT datdba FROM pg_database WHERE datname = current_database()) AS owners (owner)
  UNION ALL SELECT 'r"pg_stat_statements"', to_regclass('pg_stat_statements')::oid::text
  UNION ALL SELECT prefix || attname, '' FROM granted g JOIN pg_attrdef d ON adrelid = g.oid JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
  JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid AND refclassid = 'pg_class'::regclass
  WHERE refobjid NOT IN (SELECT id FROM relations)
  -- Leine's own settings would say nothing about the application's sessions.
  UNION ALL SELECT 's' || lower(name), CASE
    WHEN source <> 'session' THEN current_setting(name)
    WHEN unit IS DISTINCT FROM 'ms' OR reset_val = '0' THEN reset_val
    ELSE (SELECT reset_val::bigint / size || label FROM (VALUES (3600000, 'h'), (60000, 'min'), (1000, 's'), (1, 'ms')) AS units (size, label)
      WHERE reset_val::bigint % size = 0 ORDER BY size DESC LIMIT 1) END
  FROM pg_settings WHERE vartype <> 'string' OR name ~* (
    '^(datestyle|timezone|log_timezone|search_path|default_text_search_config|(server|client)_encoding|server_version'
    || '|lc_[a-z]+|shared_preload_libraries)$')
  -- Queries on comments compare a column with these.
  UNION ALL SELECT format(form, name), name::regclass::oid::text FROM unnest(ARRAY['r"%s"', 'r"pg_catalog"."%s"']) form,
    unnest(ARRAY['pg_class', 'pg_constraint', 'pg_extension', 'pg_namespace', 'pg_type']) name
  UNION ALL SELECT 'r0', '0'
  UNION ALL SELECT unnest($3::text[]), ''
)
SELECT key FROM (SELECT set_config('leine.known', jsonb_object_agg(key, value)::text, true)::jsonb FROM entries WHERE key IS NOT NULL) AS stored (known)
LEFT JOIN unnest($4::text[]) key ON NOT known ? key
