jsonb_build_object(
  'columns', (
    SELECT jsonb_agg(jsonb_build_object(
      'name', a.attname,
      'forbidden', NOT has_column_privilege(c.oid, a.attnum, 'SELECT'),
      'value_type', jsonb_build_object(
        'name', format_type(b.oid, -1),
        'family', CASE
          WHEN b.typname = 'citext' THEN 'caseless'
          WHEN b.oid IN (19, 25, 1042, 1043) THEN 'text'
          WHEN b.oid IN (20, 21, 23) THEN 'integer'
          WHEN b.oid IN (700, 701) THEN 'float'
          WHEN b.oid = 1700 THEN 'decimal'
          WHEN b.oid = 2950 THEN 'uuid'
          WHEN b.oid = 17 THEN 'binary' END,
        'collation', (
          SELECT collnamespace::regnamespace || '.' || quote_ident(collname)
          FROM pg_collation WHERE oid = a.attcollation AND NOT collisdeterministic),
        'defies_tokens', b.typtype = 'c' OR (b.typtype IN ('r', 'm') AND (b.oid IN (3906, 4532) OR b.oid >= 16384))
          OR b.typcategory = 'A' AND EXISTS (
            SELECT FROM pg_type e WHERE e.oid = b.typelem AND (
              e.typtype IN ('c', 'd', 'r', 'm') OR e.typname = 'citext' OR e.oid IN (700, 701, 1042, 1186, 1700, 3802)
              OR NOT (SELECT collisdeterministic FROM pg_collation WHERE oid = a.attcollation))),
        'odd_null_test', b.typtype = 'c',
        'ungroupable', EXISTS (
          SELECT FROM pg_type e
          WHERE e.oid = CASE b.typcategory WHEN 'A' THEN b.typelem ELSE b.oid END
            AND (e.typtype = 'c' OR e.typtype = 'b' AND e.typcategory NOT IN ('S', 'I')
              AND NOT EXISTS (SELECT FROM pg_opclass WHERE opcintype = e.oid AND opcdefault AND opcmethod = 403)))),
      'type', format_type(a.atttypid, a.atttypmod),
      'not_null', a.attnotnull,
      CASE a.attgenerated WHEN '' THEN 'default' ELSE 'generated' END,
        coalesce(pg_get_expr(d.adbin, d.adrelid), pg_get_expr(t.typdefaultbin, 0)),
      'serial', a.attidentity <> '' OR pg_get_expr(d.adbin, d.adrelid) LIKE 'nextval(%',
      'comment', CASE WHEN {WITH_COMMENTS} THEN col_description(c.oid, a.attnum) END,
      'values', (
        SELECT jsonb_agg(e.enumlabel ORDER BY e.enumsortorder)
        FROM pg_enum e WHERE e.enumtypid IN (t.oid, t.typbasetype, t.typelem))
    ) ORDER BY a.attnum)
    FROM pg_attribute a
    JOIN pg_type t ON t.oid = a.atttypid
    JOIN pg_type b ON b.oid = CASE t.typbasetype WHEN 0 THEN t.oid ELSE (
      WITH RECURSIVE beneath (type, depth) AS (
        SELECT t.typbasetype, 0
        UNION ALL
        SELECT typbasetype, depth + 1 FROM beneath JOIN pg_type ON oid = type WHERE typbasetype <> 0)
      SELECT type FROM beneath ORDER BY depth DESC LIMIT 1) END
    LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
    WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped)
) || (
  WITH indexes AS (
    SELECT i.*, (SELECT relname FROM pg_class WHERE oid = i.indexrelid) AS name, ARRAY(
      SELECT coalesce(
        (SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum = i.indkey[k - 1]),
        pg_get_indexdef(i.indexrelid, k, true))
      FROM generate_series(1, i.indnkeyatts) k ORDER BY k) AS keys
    FROM pg_index i WHERE i.indrelid = c.oid AND i.indisvalid
  ), readers AS (
    -- A view reads as its owner.
    SELECT oid AS role FROM pg_roles WHERE rolname = current_user AND c.relrowsecurity
    UNION
    SELECT v.relowner FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class v ON v.oid = r.ev_class
    WHERE c.relrowsecurity AND d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass AND d.refobjid = c.oid
  ), applying AS (
    SELECT role, p.oid, polcmd, polpermissive, pg_get_expr(polqual, polrelid) AS condition
    FROM readers, pg_policy p
    WHERE polrelid = c.oid AND polqual IS NOT NULL
      AND EXISTS (SELECT FROM unnest(polroles) held WHERE CASE held WHEN 0 THEN true ELSE pg_has_role(role, held, 'USAGE') END)
  ), deciding AS (
    -- Beside a policy that lets every row through, only restrictive ones count.
    SELECT * FROM applying p WHERE condition = 'true' OR NOT polpermissive OR NOT EXISTS (
      SELECT FROM applying o WHERE o.role = p.role AND o.polpermissive AND o.condition = 'true'
        AND (o.polcmd IN ('*', p.polcmd) OR o.polcmd = 'r' AND NOT has_table_privilege(p.role, c.oid, 'DELETE')
          AND NOT has_any_column_privilege(p.role, c.oid, 'UPDATE')))
  ), depends AS (
    SELECT d.refobjid FROM pg_rewrite r
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
    WHERE r.ev_class = c.oid AND r.ev_type = '1' AND d.refclassid = 'pg_class'::regclass
    UNION
    SELECT d.refobjid FROM pg_policy p
    JOIN pg_depend d ON d.classid = 'pg_policy'::regclass AND d.objid = p.oid
    WHERE p.oid IN (SELECT oid FROM deciding) AND d.refclassid = 'pg_class'::regclass
  ), related AS (
    SELECT link.role, (
      SELECT jsonb_build_object('schema', s.nspname, 'name', o.relname)
      FROM pg_class o JOIN pg_namespace s ON s.oid = o.relnamespace WHERE o.oid = link.oid) AS name
    FROM (
      SELECT 'children', inhrelid FROM pg_inherits WHERE inhparent = c.oid
      UNION ALL
      SELECT 'depends', refobjid FROM depends WHERE refobjid <> c.oid) AS link (role, oid)
  )
  SELECT jsonb_build_object(
    'indexes', (
      SELECT jsonb_agg(jsonb_build_object(
        'name', name,
        'columns', keys,
        'unique', indisunique OR indisexclusion,
        'compares_otherwise', indisexclusion OR EXISTS (
          SELECT FROM generate_series(0, indnkeyatts - 1) k
          JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = indkey[k]
          JOIN pg_opclass o ON o.oid = indclass[k]
          WHERE a.attcollation <> indcollation[k] OR NOT o.opcdefault),
        'where', pg_get_expr(indpred, indrelid, true)) ORDER BY NOT indisprimary, name)
      FROM indexes),
    'primary_key', (SELECT keys FROM indexes WHERE indisprimary),
    'stored_by', array_remove(ARRAY(
      SELECT unnest(keys) FROM indexes WHERE indisclustered
      UNION ALL
      SELECT pg_get_partkeydef(relid) FROM pg_partition_ancestors(c.oid)), NULL),
    'foreign_keys', (
      SELECT jsonb_agg(jsonb_build_object(
        'columns', ARRAY(
          SELECT attname FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = ANY (k.conkey)
          ORDER BY array_position(k.conkey, attnum)),
        'table', (
          SELECT jsonb_build_object('schema', s.nspname, 'name', o.relname)
          FROM pg_class o JOIN pg_namespace s ON s.oid = o.relnamespace WHERE o.oid = k.confrelid),
        'references', ARRAY(
          SELECT attname FROM pg_attribute WHERE attrelid = k.confrelid AND attnum = ANY (k.confkey)
          ORDER BY array_position(k.confkey, attnum))) ORDER BY k.conname)
      FROM pg_constraint k WHERE k.conrelid = c.oid AND k.contype = 'f' AND (k.conparentid = 0 OR c.relispartition)),
    'checks', ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c'
      UNION ALL SELECT pg_get_expr(polwithcheck, polrelid) FROM pg_policy
      WHERE polrelid = c.oid AND polwithcheck IS NOT NULL AND c.relrowsecurity),
    'policies', ARRAY(
      SELECT DISTINCT condition FROM deciding
      -- Without a policy, row security lets no row through.
      UNION ALL SELECT 'false' WHERE c.relrowsecurity),
    'policy_code', ARRAY(
      WITH RECURSIVE code (text, is_policy) AS (
        SELECT condition, true FROM deciding
        UNION
        SELECT part.text, false FROM code, LATERAL (SELECT regexp_split_to_array(lower(text), '\W+')::name[]) w (words), LATERAL (
          SELECT pg_get_functiondef(oid) FROM pg_proc WHERE lower(proname) = ANY (words) AND oid >= 16384 AND prokind = 'f'
          UNION ALL
          SELECT pg_get_viewdef(oid) FROM pg_class WHERE NOT is_policy AND relname = ANY (words) AND oid >= 16384 AND relkind = 'v') part (text))
      SELECT text FROM code WHERE NOT is_policy),
    'filters_rows', c.relrowsecurity AND row_security_active(c.oid) AND (
      SELECT NOT coalesce(bool_or(polpermissive AND condition = 'true') AND bool_and(polpermissive OR condition = 'true'), false)
      FROM applying WHERE pg_get_userbyid(role) = current_user AND polcmd IN ('r', '*')),
    'reads_as_login', EXISTS (
      SELECT FROM pg_options_to_table(c.reloptions)
      WHERE CASE option_name WHEN 'security_invoker' THEN option_value::boolean END),
    'has_joint_statistics', EXISTS (SELECT FROM pg_statistic_ext WHERE stxrelid = c.oid),
    'is_barrier', EXISTS (
      SELECT FROM pg_options_to_table(c.reloptions)
      WHERE CASE option_name WHEN 'security_barrier' THEN option_value::boolean END),
    'definition', CASE WHEN c.relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) END,
    'calls', (
      SELECT jsonb_agg({FUNCTION}) FROM pg_proc p WHERE p.oid IN (
        -- The server notes no dependence on its own functions, but the parsed query has their ids.
        SELECT found[1]::oid FROM pg_rewrite r,
          regexp_matches(r.ev_action::text, ':(?:funcid|aggfnoid|winfnoid|tsmhandler) ([0-9]+)', 'g') found
        WHERE r.ev_class = c.oid AND r.ev_type = '1'
        UNION
        SELECT o.oprcode FROM pg_rewrite r
        JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
        JOIN pg_operator o ON o.oid = d.refobjid AND d.refclassid = 'pg_operator'::regclass
        WHERE r.ev_class = c.oid AND r.ev_type = '1'
        UNION
        -- The checks of the domains that it casts to, and of those beneath them.
        (WITH RECURSIVE types (id) AS (
          SELECT d.refobjid FROM pg_rewrite r
          JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_type'::regclass
          WHERE r.ev_class = c.oid AND c.relkind = 'v'
          UNION SELECT unnest(ARRAY[typbasetype, typelem]) FROM types JOIN pg_type ON oid = id)
        SELECT d.refobjid FROM types JOIN pg_constraint k ON k.contypid = id AND id <> 0
        JOIN pg_depend d ON d.classid = 'pg_constraint'::regclass AND d.objid = k.oid AND d.refclassid = 'pg_proc'::regclass))),
    'children', (SELECT jsonb_agg(name) FROM related WHERE role = 'children'),
    'depends', (SELECT jsonb_agg(name) FROM related WHERE role = 'depends'))
)
