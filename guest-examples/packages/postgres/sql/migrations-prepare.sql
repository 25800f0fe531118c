CREATE TABLE IF NOT EXISTS public.wasmcmd_migrations (
  name text PRIMARY KEY,
  sha256 text NOT NULL,
  applied_at timestamptz NOT NULL DEFAULT now()
);
