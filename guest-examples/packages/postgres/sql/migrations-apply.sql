LOCK public.wasmcmd_migrations;

-- The plugin knows only the files of steps that finished, so this catches one that ran before another failed.
SELECT format('DO %L', format('BEGIN RAISE %L, %L; END', '% has already run, and was edited', name))
FROM public.wasmcmd_migrations WHERE name = :'migration' AND sha256 <> :'digest' \gexec

SELECT count(*) = 0 AS is_new FROM public.wasmcmd_migrations WHERE name = :'migration' \gset
\if :is_new
  \warn applying :migration
  INSERT INTO public.wasmcmd_migrations (name, sha256) VALUES (:'migration', :'digest');
  -- Tables that the configured user owns could not be altered by anyone else.
  SELECT count(*) = 0 AS has_no_own FROM pg_tables
  WHERE tableowner = current_user AND schemaname NOT IN ('pg_catalog', 'information_schema')
    AND tablename NOT IN ('wasmcmd_migrations', 'wasmcmd_schema') \gset
  \if :has_no_own
    \ir as-owner.sql
  \endif
  \i :file
\endif
