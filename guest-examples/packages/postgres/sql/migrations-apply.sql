LOCK public.wasmcmd_migrations;

-- The plugin knows only the files of steps that finished, so this catches one that ran before another failed.
SELECT format('DO %L', format('BEGIN RAISE %L, %L; END', '% has already run, and was edited', name))
FROM public.wasmcmd_migrations WHERE name = :'migration' AND sha256 <> :'digest' \gexec

SELECT count(*) = 0 AS is_new FROM public.wasmcmd_migrations WHERE name = :'migration' \gset
\if :is_new
  \warn applying :migration
  INSERT INTO public.wasmcmd_migrations (name, sha256) VALUES (:'migration', :'digest');
  \i :file
\endif
