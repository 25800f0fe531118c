SELECT '{}' WHERE to_regclass('public.wasmcmd_schema') IS NOT NULL;
