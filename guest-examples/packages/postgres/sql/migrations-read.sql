SELECT to_regclass('public.wasmcmd_migrations') IS NOT NULL AS has_list \gset
\if :has_list
  SELECT json_build_object('applied', ARRAY(SELECT name FROM public.wasmcmd_migrations ORDER BY name COLLATE "C"));
\endif
