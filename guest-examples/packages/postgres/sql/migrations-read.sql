-- If a file that had run is no longer listed, as after a restore, the resource counts as gone, and so is applied again.
SELECT to_regclass('public.wasmcmd_migrations') IS NOT NULL AS has_list \gset
\if :has_list
  SELECT json_build_object('applied', names)
  FROM (SELECT ARRAY(SELECT name FROM public.wasmcmd_migrations ORDER BY name COLLATE "C") AS names) AS listed
  WHERE to_jsonb(names) @> :'applied'::jsonb;
\endif
