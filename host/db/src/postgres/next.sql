-- What runs when the tables $1 meet the events $2 (bits of tgtype), and what the functions, operators and views $3 are.
-- $4 has the schema of each table, or '' where any could be meant.
WITH RECURSIVE written AS (
  SELECT c.* FROM unnest($1::name[], $4::name[]) AS wanted (name, schema)
  JOIN pg_class c ON relname = name AND c.oid >= 16384 JOIN pg_namespace n ON n.oid = relnamespace AND schema IN ('', nspname)
),
code AS NOT MATERIALIZED (
  SELECT p.oid, proname, prorettype, prokind, proargdefaults,
    CASE WHEN lanname = 'c' AND EXISTS (
      SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'
    ) THEN 'internal' ELSE lanname END AS language,
    CASE WHEN prosrc = '' AND prokind IN ('f', 'p') THEN pg_get_functiondef(p.oid) ELSE prosrc END AS source
  FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
),
along (id, is_partition) AS (
  SELECT inhrelid, w.relkind = 'p' FROM written w JOIN pg_inherits ON inhparent = w.oid
  UNION SELECT conrelid, false FROM written w JOIN pg_constraint ON confrelid = w.oid
  WHERE ($2::int & 8 > 0 AND confdeltype IN ('c', 'n', 'd')) OR ($2::int & 16 > 0 AND confupdtype IN ('c', 'n', 'd'))
  UNION SELECT refobjid, false FROM written w JOIN pg_rewrite r ON ev_class = w.oid
  JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid AND refclassid = 'pg_class'::regclass
  WHERE w.relkind = 'v' AND refobjid <> w.oid
),
calling AS NOT MATERIALIZED (
  SELECT * FROM pg_constraint k WHERE contype = 'c' AND $2::int & 20 > 0 AND EXISTS (
    SELECT FROM pg_depend WHERE classid = 'pg_constraint'::regclass AND objid = k.oid
      AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
  )
),
-- The types of their columns, and all that these are made of.
types (id) AS (
  SELECT atttypid FROM written w JOIN pg_attribute ON attrelid = w.oid WHERE atttypid >= 16384 AND $2::int & 20 > 0
  UNION SELECT unnest(ARRAY[typbasetype, typelem] || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0))
  FROM types JOIN pg_type ON oid = id WHERE id >= 16384
),
called AS (
  SELECT * FROM code WHERE oid >= 16384 AND prokind IN ('f', 'p') AND language <> 'internal' AND prorettype <> 'trigger'::regtype
    AND oid IN (SELECT oid FROM pg_proc WHERE proname = ANY ($3::name[])
      UNION SELECT oprcode FROM pg_operator WHERE oprname = ANY ($3::name[]))
),
expressions (name, source) AS (
  SELECT relname, pg_get_expr(adbin, adrelid) FROM written w JOIN pg_attrdef ON adrelid = w.oid WHERE $2::int & 20 > 0
  UNION ALL SELECT relname, pg_get_expr(conbin, conrelid) FROM written w JOIN calling ON conrelid = w.oid
  UNION ALL SELECT relname, pg_get_expr(polwithcheck, polrelid) FROM written w JOIN pg_policy ON polrelid = w.oid
  WHERE $2::int & 20 > 0 AND row_security_active(w.oid)
  UNION ALL SELECT relname, pg_get_expr(polqual, polrelid) FROM written w JOIN pg_policy ON polrelid = w.oid
  WHERE row_security_active(w.oid)
    AND EXISTS (SELECT FROM unnest(polroles) held WHERE CASE held WHEN 0 THEN true ELSE pg_has_role(held, 'USAGE') END)
  UNION ALL SELECT conname, CASE conrelid WHEN 0 THEN pg_get_expr(conbin, 0) END FROM calling JOIN types ON id = contypid
  UNION ALL SELECT typname, pg_get_expr(typdefaultbin, 0) FROM pg_type JOIN types ON id = oid
  UNION ALL SELECT proname, pg_get_expr(proargdefaults, 0) FROM called
)
SELECT jsonb_build_object('kind', 'foreign', 'name', relname) FROM written WHERE relkind = 'f'
UNION ALL SELECT jsonb_build_object('kind', 'table', 'is_partition', is_partition, 'name', jsonb_build_object('schema', nspname, 'name', relname))
FROM along JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = relnamespace
UNION ALL SELECT jsonb_build_object('kind', 'expression', 'name', min(name::text), 'source', source)
FROM expressions WHERE source LIKE '%(%' AND source NOT LIKE 'nextval(%' GROUP BY source
UNION ALL SELECT jsonb_build_object('kind', 'trigger', 'name', tgname, 'tables', array_agg(relname),
  'events', tgtype & $2::int, 'head', head, 'language', language, 'source', source)
FROM written w JOIN pg_trigger t ON tgrelid = w.oid JOIN code ON code.oid = tgfoid,
  substring(pg_get_triggerdef(t.oid) FROM ' (?:REFERENCING|FOR EACH) .*') AS head
WHERE NOT tgisinternal AND tgenabled <> 'D' AND tgtype & $2::int > 0 GROUP BY tgname, tgtype, head, language, source
UNION ALL SELECT jsonb_build_object('kind', 'function', 'name', proname, 'language', language, 'source', source)
FROM called
UNION ALL SELECT jsonb_build_object('kind', 'function', 'name', relname, 'language', 'sql', 'source', pg_get_viewdef(oid))
FROM pg_class WHERE relname = ANY ($3::name[]) AND oid >= 16384 AND relkind = 'v'
UNION ALL SELECT jsonb_build_object('kind', 'function', 'name', rulename, 'language', 'sql',
  'source', 'SELECT ' || substring(pg_get_ruledef(r.oid) FROM ' TO (.*)'))
FROM written w JOIN pg_rewrite r ON ev_class = w.oid
WHERE $2::int & CASE ev_type WHEN '2' THEN 16 WHEN '3' THEN 4 WHEN '4' THEN 8 ELSE 0 END > 0
