CREATE TABLE IF NOT EXISTS public.wasmcmd_schema (sha256 text NOT NULL);
LOCK public.wasmcmd_schema;

SELECT count(*) = 0 AS is_new FROM public.wasmcmd_schema WHERE sha256 = :'digest' \gset
\if :is_new
  DELETE FROM public.wasmcmd_schema;
  INSERT INTO public.wasmcmd_schema VALUES (:'digest');
  \ir as-owner.sql
  \i :file
\endif
